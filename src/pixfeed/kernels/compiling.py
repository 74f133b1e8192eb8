"""The one home of the compiler's options and cache."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, cast

from llvmlite import binding
from numba import config, njit
from numba.core import caching, event
from numba.core.compiler_lock import global_compiler_lock

# Kernels get all their memory from the caller, so they need no reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "boundscheck": False}

if hasattr(os, "register_at_fork"):  # A loader's thread may be compiling. In a child, its lock would never be released.
    _release = global_compiler_lock.release
    os.register_at_fork(before=global_compiler_lock.acquire, after_in_parent=_release, after_in_child=_release)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` for other kernels to call."""
    return cast(F, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


class _AtHome(caching.UserWideCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        if not os.path.isabs(self.get_cache_path()):  # Numba would make, and load from, a folder called "~".
            raise FileNotFoundError("There is no home folder")
        super().ensure_cache_path()


class _Places(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator, _AtHome)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """What `cache=True` gives, but a load does not first set up the compiler, which takes 0.3 s.

    Finished kernels need none of it, since they do without Numba's runtime.
    """

    _impl_class = _Places

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return self._load_overload(signature, context)
        except OSError, EOFError, pickle.UnpicklingError:  # Another user's file, or one that a power cut left empty.
            try:
                self.flush()
            except OSError:
                self.disable()
            return None


class Entry:
    """A kernel that Python calls, always with the same types. It runs without the GIL, and is cached on disk."""

    def __init__(self, function: Callable[..., Any], variant: str = "") -> None:
        copy = FunctionType(function.__code__, function.__globals__)
        # Numba names cache files after the function, watches only its own file, and does not lock them. A name for
        # each version, CPU and signature means that nothing is stale and that racing processes write the same thing.
        copy.__qualname__ = f"{function.__name__}_{variant}_{_digest()}"
        self.dispatcher = njit(**_OPTIONS)(copy)
        with suppress(RuntimeError):  # No writable cache folder: compile once in each process.
            self.dispatcher._cache = _Cache(copy)

    def __call__(self, *arguments: Any) -> Any:
        if not self.dispatcher.overloads:
            self._compile(tuple(map(self.dispatcher.typeof_pyval, arguments)))
        return self.dispatcher(*arguments)

    def _compile(self, signature: tuple[Any, ...]) -> None:
        with event.install_listener("numba:compile", _Notice()):
            try:
                self.dispatcher.compile(signature)
            except OSError, RuntimeError:
                if not self.dispatcher.overloads:  # Otherwise only saving failed, or another thread came first.
                    raise
        self.dispatcher.disable_compile()


@cache
def _digest() -> str:
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    cpu = (config.CPU_NAME, config.CPU_FEATURES, binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())
    return hashlib.sha256(b"".join(sources) + repr(cpu).encode()).hexdigest()[:16]


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait to a person who is watching. Loading from the cache raises no event."""

    given = False

    def on_start(self, _: object) -> None:
        if not _Notice.given and ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
            print("pixfeed: compiling for this CPU, once. This takes up to 20 s.", file=sys.stderr, flush=True)
        _Notice.given = True

    def on_end(self, _: object) -> None:
        pass
