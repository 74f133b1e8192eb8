"""How the folders of a data set become its classes, on disk or in an archive."""

from collections.abc import Collection, Sequence

from pixfeed.errors import DataError
from pixfeed.formats.spelling import composed
from pixfeed.sources.labels import refuse_respellings
from pixfeed.sources.names import is_split, training_sibling
from pixfeed.sources.wording import counted, some

_CONTAINERS = frozenset({"images", "imgs", "img", "jpegimages"})


def refuse_unclear_classes(origin: str, holders: Collection[str], loose: Sequence[str]) -> None:
    """Raise unless the top folders can be taken for classes.

    `holders` are the folders that hold images, as relative paths with forward slashes. `loose` are in none.
    """
    folders = sorted({holder.partition("/")[0] for holder in holders})
    if names_no_class(folders) and not loose:
        return
    splits = {name for name in folders if is_split(name)}
    if len(splits) < min(len(folders), 2):
        splits.clear()  # Among other folders, `train` may be the vehicle.
    for name in folders:  # Pairs like `seg_train` and `seg_test`, but not `train` and `test_tube`.
        if (train := training_sibling(name, folders)) and not is_split(train):
            splits |= {name, train}
    inner = {holder.split("/")[1] for holder in holders if "/" in holder}
    if splits:
        holds = f"the splits of a data set ({some(sorted(splits))})"
    elif len(folders) == 1 and folders[0] not in holders and len(inner) > 1:
        holds = f"a single folder ({folders[0]!r}) with the folders {some(sorted(inner), 3)}"
    elif len(folders) > 1 and any(name.lower() in _CONTAINERS for name in folders):
        holds = f"kinds of file ({some(folders)})"
    else:
        holds = ""
    if holds and not loose:
        raise DataError(
            f"{origin} holds {holds}, not class folders. Open the folder that you mean, or pass labels=False "
            "for all the images without labels. If these are classes, name them in classes=."
        )
    if loose:
        raise DataError(
            f"{origin} holds both {counted(len(loose), 'loose image')} ({some(loose, 3)}) and folders of images "
            f"({some(folders, 3)}), so its labels are unclear. Pass labels=False for all the images without labels, "
            "or name the folders in classes= to leave the loose images out, or move them."
        )


def names_no_class(folders: Collection[str]) -> bool:
    """Whether the only folder with images is a mere container, like `images` beside `labels`."""
    return len(folders) == 1 and all(name.lower() in _CONTAINERS for name in folders)


def inherit_classes(own: list[str], training: list[str], origin: object) -> list[str]:
    """The classes of a validation set: the training set's, then any others. Unrelated sets keep their own."""
    known = set(map(composed, training))
    if len(others := [name for name in own if composed(name) not in known]) == len(own):
        return own
    refuse_respellings(others, lambda _: f"{origin}, beside its training set", training)
    return training + others
