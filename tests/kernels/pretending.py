"""Shows pixfeed the standard library of another system. Other packages still see this one's."""

import builtins
import ctypes
import mmap
import os
import re
import sys
from types import SimpleNamespace

_LINUX = r"sched_\w+affinity|posix_f\w+|memfd_create|fdatasync|O_DIRECT|O_TMPFILE|\w+HUGEPAGE|MAP_POPULATE"
_POSIX = (
    r"fork|register_at_fork|pread\w*|pwrite\w*|gete?uid|O_(CLOEXEC|NONBLOCK|DIRECTORY|NOFOLLOW)|(MADV|PROT|MAP)_\w+"
)


def _like(module, missing, **changed):
    kept = {name: value for name, value in vars(module).items() if not re.fullmatch(missing, name)}
    return SimpleNamespace(**kept | changed)


def _macos():
    libc = ctypes.CDLL(None)
    return {
        "sys": _like(sys, "", platform="darwin"),
        "os": _like(os, _LINUX),
        "mmap": _like(mmap, _LINUX),
        "ctypes": _like(ctypes, "", CDLL=lambda *_, **__: SimpleNamespace(mmap=libc.mmap, munmap=libc.munmap)),
    }


def _windows():
    def stat(path):
        """Its ctime is when the file was made, and that of `fstat` when it was changed."""
        status = os.stat(path)
        return _like(SimpleNamespace(**{name: getattr(status, name) for name in dir(status)}), "_.*", st_ctime_ns=7)

    return {
        "sys": _like(sys, "", platform="win32"),
        "os": _like(os, f"{_LINUX}|{_POSIX}", name="nt", supports_fd=set(), stat=stat),
        "mmap": _like(mmap, f"{_LINUX}|{_POSIX}"),
        "ctypes": _like(ctypes, "CDLL|PyDLL"),
        "fcntl": None,
        "resource": None,
    }


def pretend(system):
    """Call it before pixfeed is imported."""
    modules, real_import = {"macOS": _macos, "Windows": _windows}[system](), builtins.__import__

    def import_as_there(name, importer=None, *arguments, **options):
        if name not in modules or not (importer or {}).get("__name__", "").startswith("pixfeed"):
            return real_import(name, importer, *arguments, **options)
        if modules[name] is None:
            raise ModuleNotFoundError(f"{system} has no module {name}", name=name)
        return modules[name]

    builtins.__import__ = import_as_there
