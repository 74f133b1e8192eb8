"""Opening large data sets."""

from ..inputs import Inputs
from ..table import Contender, Contest, Row
from .containers import OWN_CACHE


def _many(name: str, ending: str, what: str) -> tuple[Row, Row]:
    contest = Contest(name, "train", Inputs.photos)
    ours = Contender(f"pixfeed/{name}", "opening:many", ending, variables=OWN_CACHE)
    return (
        Row(f"{name}-time", f"opening {what} of 5 million", contest, ours, at_most=5, figure="open_s", unit="s"),
        Row(f"{name}-memory", "its peak memory a sample", contest, ours, None, 100, "peak_bytes", "bytes"),
    )


IMAGE_FOLDER = Contender("torchvision/ImageFolder", "opening:image_folder", environment="torch")
FOLDER = Contest("folder-open", "train", Inputs.photos, (IMAGE_FOLDER,))

ROWS = (
    *_many("rec-open", "rec", "an indexed .rec"),
    *_many("list-open", "txt", "a list"),
    Row("folder-open", "opening a folder of 200,000 files", FOLDER, Contender("pixfeed", "opening:folder"), at_least=2),
)
