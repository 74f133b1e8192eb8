"""Compiles the kernels in other processes, for other CPUs and systems. That is slow, so each tests several things."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kernels.driving import gap
from kernels.elsewhere import results
from llvmlite import binding
from support import ROOT

import pixfeed as pf

pty = pytest.importorskip("pty", reason="there are no pseudo-terminals here")
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+f16c,+lzcnt,+movbe,+popcnt"}
# With the vectors of AVX-512, so that both widths are tested on any CPU.
GENERIC = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "REGISTER_BYTES": "64"}
HAS_AVX2 = platform.machine() == "x86_64" and binding.get_host_cpu_features().get("avx2")


def run_elsewhere(folder, install, variables, stderr):
    """Check the other process's pixels against this one's, and return its report."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
    environment |= {"PYTHONPATH": os.pathsep.join(map(str, (install, ROOT / "tests"))), **variables}
    command = [sys.executable, "-W", "error", "-m", "kernels.elsewhere", folder / "report.npz"]
    process = subprocess.run(command, env=environment, cwd=folder, stderr=stderr)
    assert (process.returncode, process.stderr or b"") == (0, b"")
    with np.load(folder / "report.npz") as report:
        for name, expected in results().items():
            assert gap(report[name], expected).max() <= name.startswith("close"), name
        assert Path(report["package"].item()).is_relative_to(install)
        return {name: report[name].item() for name in ("compiled", "ir", "assembly")}


def libc_calls(report):
    """Where one of them is missing, compiling would abort the process."""
    names = set(re.findall(r'^declare .*? @"?(\w+)"?\(', report["ir"].decode(), re.MULTILINE))
    return {name for name in names if not name.startswith(("Py", "_Py", "numba_", "NRT_"))}


@pytest.fixture
def install(tmp_path):
    shutil.copytree(Path(pf.__file__).parent, tmp_path / "site/pixfeed", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path / "site"


def test_avx2_and_macos_on_a_terminal_cold_and_then_warm(tmp_path, install):
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PRETENDED_SYSTEM": "macOS", **(AVX2 if HAS_AVX2 else {})}
    screen, terminal = pty.openpty()
    try:
        cold = run_elsewhere(tmp_path, install, variables, terminal)
        os.write(terminal, b"<warm>")
        warm = run_elsewhere(tmp_path, install, variables, terminal)
        os.write(terminal, b"<end>")
        shown = b""
        while not shown.endswith(b"<end>"):
            shown += os.read(screen, 4096)
    finally:
        os.close(screen)
        os.close(terminal)
    assert shown.count(b"compiling for this CPU") == 1
    assert shown.endswith(b"<warm><end>")
    assert cold["compiled"] > 0 == warm["compiled"]
    assert b"shufflevector" in cold["ir"]
    assert b"llvm.x86" not in cold["ir"]
    assert libc_calls(cold) == {"open", "close", "lseek", "pread", "clock_gettime"}
    assert not HAS_AVX2 or (b"%ymm" in cold["assembly"] and b"%zmm" not in cold["assembly"])


def test_a_generic_cpu_and_windows_with_nowhere_to_write_and_no_terminal(tmp_path, install):
    # Permissions do not stop root, but a file in a folder's place stops everyone.
    for module in list(install.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    variables = {"HOME": str(tmp_path / "home"), "PRETENDED_SYSTEM": "Windows", **GENERIC}
    report = run_elsewhere(tmp_path, install, variables, subprocess.PIPE)
    assert not libc_calls(report)
    assert report["compiled"] > 0
    assert b"llvm.x86" not in report["ir"]
    assert b"%ymm" not in report["assembly"]
    assert not list(tmp_path.rglob("*.nb[ic]"))
