"""Which columns of a Parquet file hold the images and the labels."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pixfeed.errors import DataError
from pixfeed.sources.split_column import tells_splits
from pixfeed.sources.wording import some

_IMAGE_NAMES = ("image", "img")
_LABEL_NAMES = ("label", "labels", "class", "target", "cls")


@dataclass(frozen=True, slots=True)
class Columns:
    image: str
    bytes_leaf: str | None  # the path in the file's schema of the images' bytes
    path_leaf: str | None  # and of their file names
    labels: tuple[str, ...]
    label_types: tuple[str, ...]
    classes: tuple[str, ...]  # from the metadata
    splits: tuple[tuple[str, tuple[str, ...]], ...]  # those that may tell each row's split, with their numbers' names


def choose_columns(name: str, schema: Any, image_column: str | None, label_columns: list[str] | None) -> Columns:
    """What the caller has not named comes from the features that `datasets` notes, or else from types and names."""
    features = _features(name, schema)
    for column in (image_column, *(label_columns or ())):
        if column is not None and schema.names.count(column) != 1:
            raise DataError(f"{name} has no single column {column!r}. Its columns are {some(schema.names, 20)}.")
    if image_column is None:
        found = [column for column in schema.names if features.get(column, {}).get("_type") == "Image"]
        found = found or [field.name for field in schema if _leaves(field)[0]]
        if not found:
            raise DataError(
                f"{name} has no column of images: looked for an Image feature and for bytes among "
                f"{some(schema.names, 20)}. If a column holds paths, name it in image_column=."
            )
        image_column = _one_of(name, found, _IMAGE_NAMES, "images", "image_column=")
    leaves = _leaves(schema.field(image_column))
    if not any(leaves):
        raise DataError(
            f"{name}: the column {image_column!r} holds {schema.field(image_column).type}, not one image in each row. "
            "Name another in image_column=."
        )
    splits = tuple(
        (field.name, tuple(_class_names(features.get(field.name)) or ()))
        for field in schema
        if tells_splits(field.name, ["train"]) and (is_text(field.type) or pa.types.is_integer(field.type))
    )
    if label_columns is None:
        found = [column for column in schema.names if _class_names(features.get(column)) is not None]
        found = [column for column in found if not tells_splits(column, _class_names(features[column]) or ())]
        usual = [field.name for field in schema if field.name.lower() in _LABEL_NAMES and is_label(field.type)]
        found = usual or found
        label_columns = [_one_of(name, found, _LABEL_NAMES[:1], "labels", "labels=")] if found else []
    types = [schema.field(column).type for column in label_columns]
    for column, kind in zip(label_columns, types, strict=True):
        if not (is_label(kind) if len(types) == 1 else is_number(kind)):
            wanted = (
                "a number, a name or a list of them" if len(types) == 1 else "one number in each of several columns"
            )
            raise DataError(f"{name}: the column {column!r} holds {kind}, but a label is {wanted}. Change labels=.")
    classes = _class_names(features.get(label_columns[0])) if len(label_columns) == 1 else None
    labelling = tuple(label_columns), tuple(map(str, types)), _distinct(classes or [])
    return Columns(image_column, *leaves, *labelling, splits)


def _features(name: str, schema: Any) -> dict[str, dict[str, Any]]:
    text = (schema.metadata or {}).get(b"huggingface")
    try:
        features = (json.loads(text)["info"].get("features") or {}) if text else {}
        # Before version 4, a list of features was written as a list of one.
        return {key: {"feature": item[0]} if isinstance(item, list) else dict(item) for key, item in features.items()}
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise DataError(f"{name}: the features in its metadata are damaged. Download or write it again.") from None


def _class_names(feature: Any) -> list[str] | None:
    if isinstance(feature, dict) and isinstance(feature.get("feature"), dict):
        feature = feature["feature"]
    if not isinstance(feature, dict) or feature.get("_type") != "ClassLabel":
        return None
    return [str(name) for name in names] if isinstance(names := feature.get("names"), list) else []


def _distinct(names: list[str]) -> tuple[str, ...]:
    """ImageNet has two classes called "crane", which matching by name must not merge."""
    counts = Counter(names)
    return tuple(f"{name} ({number})" if counts[name] > 1 else name for number, name in enumerate(names))


def _one_of(name: str, found: list[str], usual: tuple[str, ...], what: str, option: str) -> str:
    best = found if len(found) == 1 else [column for column in found if column.lower() in usual]
    if len(best) != 1:
        raise DataError(f"{name} has several columns of {what} ({some(found)}). Name one in {option}.")
    return best[0]


def _leaves(field: Any) -> tuple[str | None, str | None]:
    if not pa.types.is_struct(field.type):
        return field.name if _is_binary(field.type) else None, field.name if is_text(field.type) else None
    inner = {child.name: child.type for child in field.type}
    return (
        f"{field.name}.bytes" if "bytes" in inner and _is_binary(inner["bytes"]) else None,
        f"{field.name}.path" if "path" in inner and is_text(inner["path"]) else None,
    )


def _is_binary(kind: Any) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def is_label(kind: Any) -> bool:
    kind = kind.value_type if is_list(kind) else kind
    return is_number(kind) or is_text(kind)
