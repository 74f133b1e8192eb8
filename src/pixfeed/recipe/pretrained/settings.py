"""What the readers of both libraries' settings share."""

import json
from collections.abc import Collection
from typing import Any

from pixfeed.recipe import arguments

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def unreproducible(key: str, value: Any) -> ValueError:
    return ValueError(f"pixfeed cannot reproduce {json.dumps(key):.80}: {json.dumps(value):.100}")


def refuse_others(settings: dict[str, Any], known: Collection[str]) -> None:
    for key, value in settings.items():
        if key not in known:
            raise unreproducible(key, value)


def before_crop(side: int, crop_pct: Any) -> int:
    """The length of which a crop to `side` keeps this share."""
    if (share := arguments.number("crop_pct", crop_pct)) <= 0:
        raise ValueError(f"crop_pct must be above 0, got {crop_pct!r}")
    return int(side / share)
