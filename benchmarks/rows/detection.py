"""Detection sets."""

from ..inputs import Inputs
from ..table import Contender, Contest, Row

BOXES = Contest("boxes", "letterbox", Inputs.detection_photos, (Contender("no-boxes", "detection:loading"),))
PYCOCOTOOLS = Contender("pycocotools", "detection:opening", "pycocotools", "pycocotools")
OPENING = Contest("coco-open", "letterbox", Inputs.detection_photos, (PYCOCOTOOLS,))

ROWS = (
    Row(
        "boxes",
        "letterbox 640 with boxes, beside none",
        BOXES,
        Contender("pixfeed", "detection:loading", "boxes"),
        0.91,
    ),
    Row("coco-open", "opening COCO's 118,000 images", OPENING, Contender("pixfeed", "detection:opening"), at_least=2),
)
