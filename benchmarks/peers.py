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
LETTERBOX = (
    *TORCHVISION,
    *variants("dali", "dali", "aa", "noaa", "noaa-fastidct"),
    *variants("opencv", "opencv", "linear", "area"),
)
CLASSIFICATION = (
    *LETTERBOX,
    *variants("opencv", "opencv", "kornia", "reduced"),
    *variants("tfdata", "tf", "aa", "noaa", "noaa-fastidct"),
    *variants("spdl", "spdl", "aa", "noaa"),
    *variants("mxnet", "mxnet", "linear"),
)
# The variants that skip the most work, for rows that change only the size of the images or a setting.
_LEAN = ("tensor-noaa", "pillow-simd/pil", "noaa-fastidct", "linear", "kornia", "spdl/noaa")
LEANEST = tuple(peer for peer in CLASSIFICATION if peer.name.endswith(_LEAN))
LEANEST_UNRESIZED = tuple(peer for peer in LEANEST if peer.variant != "kornia")
FFCV = (*variants("ffcv", "ffcv", "jpeg", "raw", same_files=False),)
