"""Photos on disk become batches."""

from dataclasses import replace

from .. import peers
from ..inputs import Inputs
from ..table import Contender, Contest, Row

HASWELL = "avx avx2 bmi bmi2 cmov cx16 f16c fma lzcnt movbe popcnt sse sse2 sse3 sse4.1 sse4.2 ssse3 xsave"

TRAIN = Contest("train", "train", Inputs.photos, peers.EVERY + peers.FFCV)
EVAL = Contest("eval", "eval", Inputs.photos, peers.CLASSIFICATION)
Q75 = Contest("q75", "train", Inputs.quality_75, peers.CLASSIFICATION)
CAMERA = Contest("camera", "train", Inputs.camera, peers.CLASSIFICATION, batch_per_thread=8)
LETTERBOX = Contest("letterbox", "letterbox", Inputs.detection_photos, peers.LETTERBOX)

FIRST = Contender("pixfeed/first", "ours:first_epoch")
LATER = Contender("pixfeed/later", "ours:later_epochs")
AT_SCALE = Contender("pixfeed/at-scale", "ours:later_epochs", "at-scale")
AVX2 = replace(
    FIRST,
    name="pixfeed/avx2",
    cpu_flag="avx2",
    variables=(
        ("NUMBA_CPU_NAME", "haswell"),
        ("NUMBA_CPU_FEATURES", ",".join(f"+{feature}" for feature in HASWELL.split())),
        ("NUMBA_CACHE_DIR", "{work}/numba-avx2"),
    ),
)

ROWS = (
    Row("train-first", "train, first epoch", TRAIN, FIRST, at_least=2),
    Row("train-later", "train, later epochs", TRAIN, LATER, at_least=3),
    Row("train-at-scale", "train, later epochs, seek points as for 1.28 million images", TRAIN, AT_SCALE),
    Row("train-avx2", "train, first epoch, kernels for AVX2", TRAIN, AVX2, at_least=1.8),
    Row("eval", "eval, first epoch", EVAL, FIRST, at_least=2),
    Row("q75-first", "train, 4:2:0 at quality 75, first epoch", Q75, FIRST, at_least=1),
    Row("q75-later", "train, 4:2:0 at quality 75, later epochs", Q75, LATER, at_least=2),
    Row("camera-first", "train, 12 megapixels, first epoch", CAMERA, FIRST, at_least=1),
    Row("camera-later", "train, 12 megapixels, later epochs", CAMERA, LATER, at_least=2),
    Row("letterbox", "letterbox 640, first epoch", LETTERBOX, FIRST, at_least=2),
)
