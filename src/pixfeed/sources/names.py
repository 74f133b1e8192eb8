"""What the name of a file or folder says: an image, clutter, or a split of a data set."""

import re
from collections.abc import Iterable

IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".heic", ".avif", ".jfif", ".jpe"),
    *(".heif", ".hif", ".mpo", ".apng", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".tga", ".qoi"),
)
_SYSTEM_FOLDERS = frozenset(
    {"__macosx", "__pycache__", "@eadir", "#recycle", "$recycle.bin", "system volume information", "lost+found"}
)
_SYSTEM_FILES = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"})
_SPLIT = re.compile(r"(.*?)(?<![a-z])(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|eval|dev)((?:set)?(?![a-z]).*)")


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or was left by an operating system."""
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS or name.lower() in _SYSTEM_FILES


def share_an_extension(text: str, count: int) -> bool:
    """Whether `count` names, each ended by a zero byte, have one and the same image extension. Most lists do."""
    ending = text[text.rfind(".") :]
    return has_image_extension(ending[:-1]) and text.count(ending) == count


def image_names(names: list[str]) -> list[str]:
    """Those of the file names, given without folders, that are samples."""
    if share_an_extension("\0".join(names) + "\0", len(names)) and min(names) >= "/":  # "." comes before "/"
        return names.copy()
    return [name for name in names if name.lower().endswith(IMAGE_EXTENSIONS) and name[0] != "."]


def has_image_extension(path: str) -> bool:
    return path.lower().endswith(IMAGE_EXTENSIONS)


def is_image_path(path: str) -> bool:
    """Whether a relative path with forward slashes, as in an archive, names a sample."""
    return has_image_extension(path) and not any(is_clutter(part) for part in path.split("/") if part != ".")


def is_split(name: str) -> bool:
    """Whether a folder is called `train`, `val2017` or the like. `train_station` is not."""
    match = _SPLIT.fullmatch(name.lower())
    return match is not None and not match[1] and not re.search("[a-z]", match[3].replace("set", ""))


def split_kinds(name: str) -> set[str]:
    """The splits that a name or path mentions, each by its first letters: "tra", "val", "tes"…"""
    return {match[2][:3] for word in re.split(r"[\W_]", name.lower()) if (match := _SPLIT.fullmatch(word))}


def training_sibling(name: str, siblings: Iterable[str]) -> str | None:
    """The training folder that goes with a validation or test folder: `seg_train` for `seg_test`, else `train`."""
    own = _SPLIT.fullmatch(name.lower())
    if own is None or own[2].startswith("train"):
        return None
    plain = None
    for sibling in sorted(siblings):
        other = _SPLIT.fullmatch(sibling.lower())
        if other and other[2].startswith("train"):
            if (other[1], other[3]) == (own[1], own[3]):
                return sibling
            if sibling.lower() == other[2]:
                plain = sibling
    return plain
