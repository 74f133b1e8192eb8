import tomllib
from types import SimpleNamespace

import pytest
from support import ROOT

from pixfeed import extras


@pytest.mark.parametrize(
    ("extra", "minor", "middle"),
    [
        ("ray", 14, ":"),
        ("heic", 15, ":"),
        ("ray", 15, ", and Ray has no wheels for Python 3.15. Install it with Python 3.14:"),
        ("onnx", 15, ", and ONNX Runtime has no wheels for Python 3.15. Install it with Python 3.14:"),
    ],
)
def test_a_missing_extra_names_a_python_that_has_it(monkeypatch, extra, minor, middle):
    monkeypatch.setattr(extras, "sys", SimpleNamespace(version_info=(3, minor, 1)))
    with pytest.raises(ImportError) as caught:
        extras.require("absent.part", extra=extra, purpose="This")
    assert str(caught.value) == f'This needs the {extra} extra{middle} pip install "pixfeed[{extra}]"'


def test_a_broken_library_is_not_called_missing(monkeypatch, tmp_path):
    (tmp_path / "broken_library.py").write_text("import absent")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="'absent'"):
        extras.require("broken_library", extra="heic", purpose="This")


def test_no_extra_has_a_marker_that_the_build_would_drop():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    own = [need for needs in project["optional-dependencies"].values() for need in needs if need.startswith("pixfeed")]
    assert own and not [need for need in own if ";" in need]
