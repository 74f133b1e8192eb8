"""`cache="memory"` where memory cannot be shared without a name: a temporary file, which the system keeps in memory."""

import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path

from pixfeed.loader.cache.folder import Folder
from pixfeed.loader.cache.memory import memory_now
from pixfeed.loader.ranks import ranks_on_this_machine
from pixfeed.scratch import scratch_in


class Temporary(Folder):
    """Each loader has its own. What a killed process leaves is removed when the next one is made."""

    def __init__(self, key: str, count: int, budget: int | None) -> None:
        scratch = ExitStack()
        folder = scratch.enter_context(scratch_in(Path(tempfile.gettempdir())))
        weakref.finalize(self, scratch.close)
        budget = budget or max(memory_now()[1] // 2 // ranks_on_this_machine(), 1)
        super().__init__(folder / "cache", key, count, budget, lambda _: False)
