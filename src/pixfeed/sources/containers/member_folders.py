"""Class folders inside an archive, read as they would be on disk."""

from collections.abc import Collection, Iterable

from pixfeed.errors import DataError
from pixfeed.sources.folders import Listing, label_tree
from pixfeed.sources.labels import Labelling
from pixfeed.sources.names import training_sibling


def wrapper(holders: Collection[str], classes: Collection[str] = ()) -> str:
    """The folders that only wrap all the others, as `tar -c photos/train` leaves them, with a closing slash.

    `holders` are the folders that hold images.
    """
    prefix = ""
    while holders and all("/" in holder for holder in holders):
        tops = {holder.partition("/")[0] for holder in holders}
        if len(tops) > 1 or not tops.isdisjoint(classes):
            break
        prefix, holders = f"{prefix}{tops.pop()}/", [holder.partition("/")[2] for holder in holders]
    return prefix


def label_folders(
    origin: str, images: dict[str, list[str]], folders: dict[str, bool], training: list[str], classes: list[str] | None
) -> Labelling:
    """Label the `images` of each folder, in a folder's order. `folders` says of every folder whether it holds files.

    Loose images that `classes` leaves out get no label at all.
    """
    listings = [Listing(folder, names, []) for folder, names in images.items()]
    listings += [Listing(folder, [], ["file"] * has_files) for folder, has_files in folders.items()]
    try:
        return label_tree(origin, listings, lambda: training, classes, None)[1]
    except DataError as error:
        raise DataError(str(error).replace("Open the folder that you mean", "Name the right folder in root=")) from None


def training_classes(root: str, outside: Iterable[str]) -> list[str]:
    """The classes of the training folder beside `root`, given the archive's other folders."""
    parent, slash, name = root.rstrip("/").rpartition("/")
    beside = [folder.removeprefix(parent + slash).split("/") for folder in outside if folder.startswith(parent + slash)]
    sibling = training_sibling(name, {parts[0] for parts in beside})
    return sorted({parts[1] for parts in beside if parts[0] == sibling and len(parts) > 1})
