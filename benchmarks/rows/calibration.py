"""Calibration batches, of one image each as quantisers take them."""

from ..inputs import Inputs
from ..table import Contender, Contest, Row

PROCESSORS = tuple(
    Contender(f"transformers/{variant}", "calibration:processor", variant, "transformers")
    for variant in ("pil-threads", "pil-workers", "torchvision-threads", "torchvision-workers")
)
OPENCV = (Contender("opencv/cubic", "calibration:stretch", "cubic", "opencv"),)

RESNET = Contest("calibration", "eval", Inputs.photos, PROCESSORS, batch=1)
TKDNN = Contest("tkdnn", "stretch", Inputs.detection_photos, OPENCV, batch=1)

ROWS = (
    Row("calibration", "calibration for ResNet-50", RESNET, Contender("pixfeed", "calibration:ours"), at_least=4),
    Row("tkdnn", "tkDNN's BatchStream at 416×416", TKDNN, Contender("pixfeed", "calibration:batch_stream"), at_least=2),
)
