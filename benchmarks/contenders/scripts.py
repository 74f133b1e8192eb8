"""What a user would write in place of pixfeed's whole jobs: OpenCV in a pool of threads.

As a script: `python -m benchmarks.contenders.scripts JOB FOLDER OUT THREADS`.
"""

import io
import sys
import tarfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from typing import Any

import cv2
import numpy as np

from .opencv import decode, read, resize
from .workloads import CALIBRATED, CROP, MEAN_255, PACKED_QUALITY, PACKED_SIDE, STD_255, centre_window

CHUNK = 16  # files in a task, at most


def _each(work: Callable[[Any], Any], items: Any, threads: int) -> Iterator[Any]:
    cv2.setNumThreads(1)
    size = min(CHUNK, -(-len(items) // threads))
    with ThreadPoolExecutor(threads) as pool:
        for results in pool.map(lambda start: list(map(work, items[start : start + size])), range(0, len(items), size)):
            yield from results


def totals(files: list[str], threads: int) -> np.ndarray:
    """For each channel: the pixels, their sum and the sum of their squares."""

    def totals_of(file: str) -> np.ndarray:
        image = decode(read(file))
        (mean, std), pixels = cv2.meanStdDev(image), image.size // 3
        return np.array((np.full((3, 1), pixels), pixels * mean, pixels * (std**2 + mean**2)))

    return sum(_each(totals_of, files, threads))[..., 0]


def stats(files: list[str], out: str, threads: int) -> None:
    pixels, sums, squares = totals(files, threads)
    print(sums / pixels / 255, np.sqrt(squares / pixels - (sums / pixels) ** 2) / 255)


def check(files: list[str], out: str, threads: int) -> None:
    if any(_each(lambda file: decode(read(file)) is None, files, threads)):
        raise ValueError("a file is broken")


def _write_tar(files: list[str], images: Iterator[bytes], out: str) -> None:
    with tarfile.open(out, "w", format=tarfile.USTAR_FORMAT, copybufsize=1 << 20) as archive:
        for number, (file, image) in enumerate(zip(files, images, strict=True)):
            for ending, data in (("jpg", image), ("cls", file.split("/")[-2].encode())):
                member = tarfile.TarInfo(f"{number:09}.{ending}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def pack(files: list[str], out: str, threads: int) -> None:
    _write_tar(files, map(read, files), out)


def shrink(files: list[str], out: str, threads: int) -> None:
    def shrunk(file: str) -> bytes:
        image = cv2.imdecode(np.frombuffer(data := read(file), np.uint8), cv2.IMREAD_COLOR)
        if (scale := PACKED_SIDE / max(image.shape[:2])) >= 1:
            return data
        image = resize(image, max(int(image.shape[1] * scale), 1), max(int(image.shape[0] * scale), 1), False)
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, PACKED_QUALITY])[1].tobytes()

    _write_tar(files, _each(shrunk, files, threads), out)


def calibrate(files: list[str], out: str, threads: int) -> None:
    files = files[:: max(len(files) // CALIBRATED, 1)][:CALIBRATED]
    images = np.empty((len(files), 3, CROP, CROP), np.float32)

    def fill(index: int) -> None:
        image = decode(read(files[index]))
        x, y, w, h = centre_window(image.shape[1], image.shape[0])
        planes = cv2.split(resize(image[y : y + h, x : x + w], CROP, CROP, False))
        for plane, target, mean, std in zip(planes, images[index], MEAN_255, STD_255, strict=True):
            cv2.addWeighted(plane, 1 / std, plane, 0, -mean / std, target, cv2.CV_32F)

    list(_each(fill, range(len(files)), threads))
    np.save(out, images)


def run(name: str, folder: str, out: str, threads: int | str) -> None:
    globals()[name](sorted(glob(f"{folder}/*/*")), out, int(threads))


if __name__ == "__main__":
    run(*sys.argv[1:])
