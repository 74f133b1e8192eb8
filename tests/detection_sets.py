"""Small COCO sets whose boxes are painted, so that they can be found again in the pixels."""

import json

import numpy as np
from PIL import Image, ImageOps
from support import encode

CATEGORY_IDS = (3, 7, 90)  # Red, green and blue: a box's label is the channel that it is painted in.


def painted(height, width, boxes):
    """`boxes` are the corners by label."""
    pixels = np.zeros((height, width, 3), np.uint8)
    for label, (left, top, right, bottom) in boxes.items():
        pixels[max(top, 0) : bottom, max(left, 0) : right, label] = 255
    return pixels


def found(plane, above=127):
    """The corners around the paint in one channel, or None."""
    rows, columns = (plane > above).nonzero()
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] if len(rows) else None


def random_boxes(rng, height, width):
    xs, ys = (np.sort([rng.choice(side + 1, 2, replace=False) for _ in range(3)]) for side in (width, height))
    return {label: np.stack((xs[label], ys[label])).T.ravel().tolist() for label in range(rng.integers(4))}


def turned_file(pixels, orientation, format):
    """A file that stores these pixels, and the picture that Pillow makes upright of them."""
    image, exif = Image.fromarray(pixels), Image.Exif()
    image.getexif()[274] = exif[274] = orientation
    options = {"quality": 98, "subsampling": 0, "progressive": format == "progressive"}
    data = encode(pixels, "JPEG" if format == "progressive" else format, exif=exif, **options)
    return data, np.asarray(ImageOps.exif_transpose(image))


def write_coco(folder, images, crowd=()):
    """`images` are (file's bytes, declared height and width, boxes). Their ids are 10, 20 and so on."""
    entries, objects = [], []
    for number, (data, (height, width), boxes) in enumerate(images, 1):
        (folder / f"{number}.jpg").write_bytes(data)
        entries.append({"id": 10 * number, "file_name": f"{number}.jpg", "height": height, "width": width})
        for label, corners in boxes.items():
            left, top, right, bottom = map(float, corners)
            place = {"image_id": 10 * number, "bbox": [left, top, right - left, bottom - top]}
            kind = {"category_id": CATEGORY_IDS[label], "iscrowd": int(label in crowd)}
            objects.append({"id": len(objects), **place, **kind})
    categories = [{"id": id, "name": name} for id, name in zip(CATEGORY_IDS, ("red", "green", "blue"), strict=True)]
    path = folder / "instances.json"
    path.write_text(json.dumps({"images": entries, "annotations": objects, "categories": categories}))
    return path


def write_painted(folder, images, crowd=()):
    """`images` are (height, width, boxes)."""
    files = [(encode(painted(h, w, boxes), "PNG"), (h, w), boxes) for h, w, boxes in images]
    return write_coco(folder, files, crowd)


def write_random(folder, count, seed=0):
    rng = np.random.default_rng(seed)
    return write_painted(
        folder, [(h, w, random_boxes(rng, h, w)) for h, w in rng.integers(20, 90, (count, 2)).tolist()]
    )
