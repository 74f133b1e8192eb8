"""What `make demo` runs: the main job on scikit-image's photos, or on the folder given.

It prints the rate, and draws a batch into demo.png.
"""

import io
import shlex
import sys
import tempfile
from pathlib import Path

import skimage.data
from PIL import Image

from pixfeed.cli import main

# These come inside the package. Its other pictures would be downloaded.
PHOTOS = ("astronaut", "chelsea", "coffee", "hubble_deep_field", "retina", "rocket")
COPIES = 200
SIDE = 500  # as in a typical ImageNet photo


def write_class_folders(folder: Path) -> None:
    print(f"Saving {len(PHOTOS)} of scikit-image's photos as JPEG, at most {SIDE} pixels wide, {COPIES} times each.")
    for name in PHOTOS:
        photo = Image.fromarray(getattr(skimage.data, name)())
        photo.thumbnail((SIDE, SIDE))
        photo.save(jpeg := io.BytesIO(), "JPEG", quality=90)
        (class_folder := folder / name).mkdir()
        for number in range(COPIES):
            (class_folder / f"{number}.jpg").write_bytes(jpeg.getvalue())


def run(data: str) -> int:
    # Within the data the picture would become a sample, so there `preview` picks the place.
    output = [] if Path.cwd().is_relative_to(Path(data).expanduser().resolve()) else ["-o", "demo.png", "--force"]
    for command in (["bench", data, "--seconds", "6"], ["preview", data, *output]):
        command += ["--on-error", "skip"]
        print(f"\n$ pixfeed {shlex.join(command)}", flush=True)
        if status := main(command):
            return status
    return 0


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(run(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        write_class_folders(Path(folder))
        sys.exit(run(folder))
