import inspect
import subprocess
import sys
import tomllib

import pytest
from support import ROOT

import pixfeed as pf

HEAVY_MODULES = {
    *("numba", "llvmlite", "google.protobuf", "pillow_heif", "lmdb", "pyarrow", "fsspec", "cv2", "skimage"),
    *("onnx", "onnxruntime", "huggingface_hub", "torch", "jax", "tensorflow", "ray"),
}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def imported_by(code):
    return set(python("-c", f"import sys; {code}; print(*sys.modules, file=sys.stderr)").stderr.split())


def test_public_names():
    assert sorted(pf.__all__) == dir(pf)
    for name in pf.__all__:
        assert getattr(pf, name).__name__ == name


def test_signatures_can_be_inspected():
    """An annotation that only a type checker imports must be quoted for that."""
    for public in (getattr(pf, name) for name in pf.__all__):
        members = [public] if inspect.isfunction(public) else vars(public).values()
        for function in filter(inspect.isfunction, members):
            if function.__name__ == "__init__" or not function.__name__.startswith("_"):
                assert isinstance(inspect.signature(function), inspect.Signature)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="ToTensor"):
        pf.ToTensor  # noqa: B018


def test_import_loads_nothing_heavy():
    modules = imported_by("import pixfeed")
    assert "pixfeed.loader" in modules
    assert not modules & {*HEAVY_MODULES, "typer", "rich", "pixfeed.previewing"}


def test_help_loads_nothing_heavy():
    modules = imported_by("from pixfeed.cli import commands, main; [main([c, '--help']) for c in commands.COMMANDS]")
    assert "pixfeed.cli.commands.bench" in modules
    assert not modules & HEAVY_MODULES


def test_module_runs_as_the_command():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert python("-m", "pixfeed", "--version").stdout == f"pixfeed {project['version']}\n"
