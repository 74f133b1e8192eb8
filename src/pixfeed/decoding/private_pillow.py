"""A second import of the installed Pillow, whose settings are ours alone.

Pillow keeps its pixel limit, its tolerance of truncated files and its list of formats in module globals, and reports
flaws through `warnings`. None of these can be set for one thread, and the program around us uses them too. So its
Python modules are imported again under another name. The compiled modules are shared.
"""

import importlib
import importlib.util
import logging
import sys
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import PIL

from pixfeed.decoding.options import MAX_PIXELS, check_size

__all__ = ["Image", "ImageFile", "plugin"]

_PACKAGE = "_pixfeed_pillow"
_COMPILED = ("_imaging", "_imagingcms", "_webp", "_avif")


def _compiled_module(name: str) -> ModuleType:
    if name not in _COMPILED:
        raise AttributeError(name)
    return importlib.import_module(f"PIL.{name}")


def _import_package() -> None:
    spec = importlib.util.spec_from_file_location(_PACKAGE, PIL.__file__, submodule_search_locations=list(PIL.__path__))
    assert spec is not None and spec.loader is not None
    package = sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    vars(package)["__getattr__"] = _compiled_module
    spec.loader.exec_module(package)
    logging.getLogger(_PACKAGE).setLevel(logging.CRITICAL)


def _module(name: str) -> Any:
    """Import one of Pillow's modules, without its warnings: a flaw either fails the file or does not matter to us."""
    module = importlib.import_module(f"{_PACKAGE}.{name}")
    if "warnings" in vars(module):
        vars(module)["warnings"] = SimpleNamespace(warn=lambda *args, **kwargs: None)
    return module


def plugin(name: str) -> Any:
    """The module of a format, by the start of its name: "Png" for `PngImagePlugin`."""
    return _module(f"{name}ImagePlugin")


def _configure() -> None:
    image = _module("Image")
    image.MAX_IMAGE_PIXELS = 2 * MAX_PIXELS  # the AVIF decoder is given half of this
    # Plugins call this before they allocate.
    image._decompression_bomb_check = lambda size, **_: check_size(*size)
    plugin("Tiff")  # silenced now, as it parses the EXIF of every format


_import_package()
_configure()

if TYPE_CHECKING:
    from PIL import Image, ImageFile
else:
    Image, ImageFile = _module("Image"), _module("ImageFile")
