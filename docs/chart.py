"""Draws docs/images/speed.svg from the rows of docs/speed.md, and puts the headline ratios into the README."""

import re
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parent
SHOWN = {
    "train-first": "ImageNet, first epoch",
    "train-later": "ImageNet, later epochs",
    "eval": "Evaluation",
    "letterbox": "Letterbox 640",
    "camera-first": "12-megapixel photos",
    "mosaic-first": "YOLO's mosaic",
    "cache-memory": "From a cache",
}
HEADLINE = ("train-first", "train-later")  # the README's bold ratios, in its order
ROW = re.compile(r"^\| `(\S+)` +\|[^|]+\| ([\d,.]+) +\| ([\d,.]+) `([^`/]+)[^`]*` +\| \*\*([\d.]+)×", re.MULTILINE)

WIDTH, HEIGHT, MARGIN = 560, 323, 14
LEFT, TOP, LONGEST = 190, 60, 300  # of the bars
# On paper of its own, it reads the same on light and dark pages.
PAPER, INK, FAINT, OURS, THEIRS = "#202124", "#ffffff", "#bdc1c6", "#8ab4f8", "#80868b"


class Row(NamedTuple):
    ours: str
    theirs: str
    peer: str
    ratio: float


def measured() -> dict[str, Row]:
    found = ROW.findall((DOCS / "speed.md").read_text(encoding="utf-8"))
    rows = {name: Row(ours, theirs, peer, float(ratio)) for name, ours, theirs, peer, ratio in found}
    if missing := SHOWN.keys() - rows:
        raise SystemExit(f"docs/speed.md has no ratio for {', '.join(sorted(missing))}. Add it, or change SHOWN.")
    return rows


def text(x: float, y: float, words: str, colour: str, size: int, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" font-size="{size}"{style}>{words}</text>'


def bar(y: float, length: float, height: int, colour: str) -> str:
    return f'<rect x="{LEFT}" y="{y:.0f}" width="{length:.0f}" height="{height}" fill="{colour}"/>'


def chart() -> str:
    rows, bold = measured(), ' font-weight="bold"'
    unit = LONGEST / max(rows[name].ratio for name in SHOWN)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="Arial, sans-serif">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="{PAPER}"/>',
        text(MARGIN, 26, "pixfeed beside the fastest other loader", INK, 17, bold),
        text(MARGIN, 44, "Images/s on two cores. Each pair is scaled to its grey bar.", FAINT, 13),
    ]
    for number, (name, title) in enumerate(SHOWN.items()):
        row, y = rows[name], TOP + number * (HEIGHT - TOP - 4) / len(SHOWN)
        parts += [
            text(MARGIN, y + 19, title, INK, 14),
            bar(y, row.ratio * unit, 16, OURS),
            text(LEFT + 4, y + 13, row.ours, PAPER, 12),
            text(LEFT + row.ratio * unit + 6, y + 14, f"{row.ratio:.1f}×", INK, 15, bold),
            bar(y + 18, unit, 10, THEIRS),
            text(LEFT + unit + 6, y + 28, f"{row.theirs} {row.peer}", FAINT, 12),
        ]
    return "\n".join([*parts, "</svg>\n"])


def readme() -> str:
    ratios = (measured()[name].ratio for name in HEADLINE)
    old = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    return re.sub(r"\*\*[\d.]+×\*\*", lambda _: f"**{next(ratios):.1f}×**", old)


if __name__ == "__main__":
    (DOCS / "images" / "speed.svg").write_text(chart(), encoding="utf-8")
    (DOCS.parent / "README.md").write_text(readme(), encoding="utf-8")
