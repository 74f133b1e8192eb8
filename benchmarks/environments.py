"""One virtual environment per peer, since their requirements conflict."""

import functools
import os
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path


class Unavailable(Exception):
    """A contender cannot be installed or run. The message goes into the report."""


@dataclass(frozen=True)
class Environment:
    packages: str
    built: str = ""  # compiled here, without its declared dependencies
    borrows_torch: bool = False  # which takes several GB
    python: str = sys.executable


ENVIRONMENTS = {
    "torch": Environment("torch==2.16.0 torchvision==0.29.2"),
    "pillow-simd": Environment("", "pillow-simd==12.1.1.post0", borrows_torch=True),
    "ffcv": Environment(
        "numba==0.68.1 opencv-python-headless==5.1.0.95 assertpy fastargs psutil setuptools terminaltables tqdm",
        "ffcv==1.0.2",
        borrows_torch=True,
    ),
    "datasets": Environment("datasets==5.3.0", borrows_torch=True),
    "webdataset": Environment("webdataset==1.0.2", borrows_torch=True),
    "transformers": Environment("transformers==5.27.1", borrows_torch=True),
    "ray": Environment("ray[data]==2.61.0", borrows_torch=True),
    "opencv": Environment("opencv-python-headless==5.1.0.95 kornia-rs==0.2.0"),
    "dali": Environment("nvidia-dali-cuda130==2.4.0 numpy"),
    "pycocotools": Environment("pycocotools==2.0.11 pillow"),
    "spdl": Environment("spdl==0.8.0 numpy"),
    "mxnet": Environment("mxnet==1.9.1 numpy==1.23.5", python="python3.11"),  # That NumPy has no later wheel.
    "tf": Environment("tensorflow-cpu==2.22.1 numpy==2.5.5"),  # It cannot be imported beside NumPy 2.6.
}


def imports_of(name: str | None) -> tuple[str, ...]:
    """What is slow to import, and starts no work. MXNet is left out, since it reads its settings on import."""
    if name == "torch" or (name and ENVIRONMENTS[name].borrows_torch):
        return ("torchvision.transforms.v2",)
    modules = {None: "pixfeed.loader.feed", "tf": "tensorflow", "dali": "nvidia.dali", "opencv": "cv2"}
    return (modules[name],) if name in modules else ()


def _site_packages(home: Path) -> list[str]:
    return [str(path) for path in home.glob("lib/python*/site-packages")]


def is_ready(home: Path, environment: Environment) -> bool:
    """Whether `home` has every package at its pinned version, whoever installed them."""
    site = _site_packages(home)
    for requirement in f"{environment.packages} {environment.built}".split():
        name, _, version = requirement.partition("==")
        # A local suffix, as in torch's "+cpu", is the same release.
        found = [
            package.version.partition("+")[0]
            for package in metadata.distributions(name=name.partition("[")[0], path=site)
        ]
        if not found or (version and version not in found):
            return False
    return not environment.borrows_torch or Path(site[0], "torch.pth").exists()


def _build_variables(name: str, home: Path) -> dict[str, str]:
    if name == "pillow-simd":
        return {"CC": "cc -mavx2"}
    # FFCV needs only OpenCV's core and imgproc, but asks for the umbrella header and for opencv4.pc, which come with
    # the whole of libopencv-dev. These two files stand in for them.
    stub = home / "opencv-min"
    (stub / "opencv2").mkdir(parents=True, exist_ok=True)
    headers = ("iostream", "opencv2/core.hpp", "opencv2/imgproc.hpp")
    (stub / "opencv2/opencv.hpp").write_text("".join(f"#include <{header}>\n" for header in headers))
    (stub / "opencv4.pc").write_text(
        "Name: opencv4\nDescription: core and imgproc\nVersion: 4\nLibs: -lopencv_imgproc -lopencv_core\n"
        f"Cflags: -I{stub} -I/usr/include/opencv4\n"
    )
    return {"PKG_CONFIG_PATH": str(stub)}


@functools.cache
def _set_up(folder: Path, name: str) -> str | None:
    """Install what is missing. Returns the reason for a failure, so that it is tried only once."""
    home, environment = folder / name, ENVIRONMENTS[name]
    if environment.borrows_torch and (failure := _set_up(folder, "torch")):
        return failure
    if is_ready(home, environment):
        return None
    log_path = folder / f"{name}.log"
    print(f"Installing {name} in {home}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    install = [home / "bin/python", "-m", "pip", "install"]
    with log_path.open("w") as log:
        run = functools.partial(subprocess.run, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)
        try:
            run([environment.python, "-m", "venv", home])
            if environment.packages:
                run([*install, *environment.packages.split()])
            if environment.built:
                # A cached wheel may have been built with other flags.
                variables = os.environ | _build_variables(name, home)
                run([*install, "--no-deps", "--no-cache-dir", environment.built], env=variables)
        except subprocess.CalledProcessError, FileNotFoundError:
            return f"could not be installed: see {log_path}"
    if environment.borrows_torch:
        Path(_site_packages(home)[0], "torch.pth").write_text(_site_packages(folder / "torch")[0] + "\n")
    return None


def python_of(folder: Path, name: str | None) -> str:
    """The interpreter of an environment under `folder`, which is set up on first use."""
    if name is None:
        return sys.executable
    if failure := _set_up(folder, name):
        raise Unavailable(failure)
    return str(folder / name / "bin/python")
