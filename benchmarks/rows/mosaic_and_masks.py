"""YOLO's mosaic, and segmentation masks."""

from .. import peers
from ..inputs import Inputs
from ..table import Contender, Contest, Row

POOL = tuple(peers.variants("opencv", "opencv", "canvas", "direct", module="mosaic"))
MOSAIC = Contest("mosaic", "letterbox", Inputs.detection_photos, POOL, batch=16)
TORCHVISION = (
    *peers.variants("torchvision", "torch", "tensor", "pil", module="masks"),
    *peers.variants("pillow-simd", "pillow-simd", "pil", module="masks"),
)
MASKS = Contest("masks", "masks", Inputs.detection_photos, TORCHVISION, batch=16)

ROWS = (
    *(
        Row(
            f"mosaic-{name}",
            f"mosaic 640, HSV, flip, {title}",
            MOSAIC,
            Contender(f"pixfeed/{name}", "mosaic:ours", name),
            2,
        )
        for name, title in (("first", "no seek points"), ("later", "later epochs"))
    ),
    Row(
        "masks",
        "crop to 512 and flip with masks, no seek points",
        MASKS,
        Contender("pixfeed", "masks:ours"),
        at_least=2,
    ),
)
