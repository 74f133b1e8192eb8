"""Every variant of every peer, by workload."""

from .table import Contender


def variants(name: str, environment: str, *names: str, module: str = "", same_files: bool = True) -> list[Contender]:
    entry = f"{module or name}:batches"
    return [Contender(f"{name}/{variant}", entry, variant, environment, same_files=same_files) for variant in names]


TORCHVISION = (
    *variants("torchvision", "torch", "tensor", "tensor-noaa", "pil"),
    *variants("pillow-simd", "pillow-simd", "pil", module="torchvision"),
)
TORCHVISION_ARRAYS = (
    *variants("torchvision", "torch", "tensor", "tensor-v1", "pil", "pil-v1"),
    *variants("pillow-simd", "pillow-simd", "pil-v1", module="torchvision"),
)
# Only the main job screens the variants that antialias, or that another does the same as with less work.
_HEAVIER = (
    *variants("torchvision", "torch", "tensor", "pil"),
    *variants("dali", "dali", "aa", "noaa"),
    *variants("opencv", "opencv", "area"),
    *variants("tfdata", "tf", "aa"),
    *variants("spdl", "spdl", "aa"),
)
LETTERBOX = (
    *(peer for peer in TORCHVISION if peer not in _HEAVIER),
    *variants("dali", "dali", "noaa-fastidct"),
    *variants("opencv", "opencv", "linear"),
)
LEANEST_UNRESIZED = (
    *LETTERBOX,
    *variants("tfdata", "tf", "noaa-fastidct"),
    *variants("spdl", "spdl", "noaa"),
    *variants("mxnet", "mxnet", "linear"),
)
LEANEST = (*LEANEST_UNRESIZED, *variants("opencv", "opencv", "kornia"))
CLASSIFICATION = (*LEANEST, *variants("opencv", "opencv", "reduced"))
EVERY = (*CLASSIFICATION, *variants("tfdata", "tf", "noaa"), *_HEAVIER)
FFCV = (*variants("ffcv", "ffcv", "jpeg", "raw", same_files=False),)
