"""What to write in place of the arguments that only PyTorch's `DataLoader` has."""

from collections.abc import Callable
from functools import wraps

_NO_WORKERS = "Leave it out: threads do the work, and keep ahead by themselves"
_ADVICE = {
    "num_workers": "Leave it out for one thread on each CPU, or pass threads=",
    "pin_memory": 'Pass device="cuda", which pins the batches and copies them there',
    "collate_fn": "Boxes need none, and pad=True batches images of different sizes",
    "generator": "Pass seed=",
    "batch_sampler": "Pass sampler= and batch_size=",
    **dict.fromkeys(("persistent_workers", "prefetch_factor", "worker_init_fn"), _NO_WORKERS),
}


def explaining_torch_arguments[**Arguments](init: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Python itself would answer `pin_memory` with "Did you mean 'seek_memory'?"."""

    @wraps(init)
    def checked(*given: Arguments.args, **named: Arguments.kwargs) -> None:
        if name := next((name for name in named if name in _ADVICE), None):
            raise TypeError(f"A Loader has no {name}. {_ADVICE[name]}")
        init(*given, **named)

    return checked
