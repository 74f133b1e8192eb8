"""pixfeed check"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pixfeed as pf
from pixfeed.cli.shared.data import Data, Threads, takes_data
from pixfeed.cli.shared.output import Json, counting, print_json, print_table, say
from pixfeed.sources.detection.faults import WRONG_SIZE
from pixfeed.sources.detection.opening import is_detection_set
from pixfeed.sources.wording import counted

if TYPE_CHECKING:
    from pixfeed.checking.report import Findings, Report

SHOWN = 10


@takes_data
def check(
    data: Data,
    value_range: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The window that deep files are read with.")
    ] = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Decode every image, and report what is broken, odd or slow.

    The status is 1 if any image is broken, or has another size than its annotation says.

    \b
    Example:
      pixfeed check photos/train
    """
    source = data.open(needs_labels=any(map(is_detection_set, data.data)))
    with counting("Decoding", len(source)) as show:
        report = pf.check(source, value_range=value_range, threads=threads, progress=show)
    if as_json:
        print_json(_plain(report))
    else:
        _describe(report)
    if report.broken or report.boxes.reasons[WRONG_SIZE]:
        raise typer.Exit(1)


def _spread(report: Report, axis: int) -> dict[str, int] | None:
    lengths = sorted((size[axis], count) for size, count in report.sizes.items())
    if not lengths:
        return None
    totals, half = accumulate(count for _, count in lengths), report.sizes.total() / 2
    median = next(length for (length, _), total in zip(lengths, totals, strict=True) if total >= half)
    return {"min": lengths[0][0], "median": median, "max": lengths[-1][0]}


def _plain(report: Report) -> dict[str, Any]:
    def listed(found: Findings) -> dict[str, Any]:
        examples = [{"key": key, "reason": reason} for key, reason in found.examples]
        return {"count": found.count, "reasons": found.reasons, "examples": examples}

    common = [{"height": h, "width": w, "count": count} for (h, w), count in report.sizes.most_common(SHOWN)]
    return {
        "count": report.count,
        "broken": [asdict(broken) for broken in report.broken],
        "formats": report.formats,
        "sizes": {
            "distinct": len(report.sizes),
            "height": _spread(report, 0),
            "width": _spread(report, 1),
            "common": common,
        },
        "classes": report.classes,
        "unlabelled": report.unlabelled,
        "ignored": asdict(report.ignored),
        "narrow": listed(report.narrow) | {"range": report.narrow_range},
        "slow": listed(report.slow),
        "boxes": listed(report.boxes),
    }


def _describe(report: Report) -> None:
    rows = [("Images", f"{report.count:,}, of which {len(report.broken):,} broken")]
    if report.formats:
        rows.append(("Formats", _tally(report.formats.most_common())))
    for title, axis in (("Heights", 0), ("Widths", 1)):
        if spread := _spread(report, axis):
            rows.append((title, "{min:,} to {max:,}, median {median:,}".format(**spread)))
    classes = Counter(report.classes).most_common()
    if len(classes) > SHOWN:
        rows.append(("Classes", f"{len(classes):,}; largest {_tally(classes[:3])}; smallest {_tally(classes[:-4:-1])}"))
    elif classes:
        rows.append(("Classes", _tally(report.classes.items())))
    if report.unlabelled:
        rows.append(("No label", f"{report.unlabelled:,}"))
    print_table(rows)
    _section("Ignored, as no images", report.ignored.count, report.ignored.paths)
    if report.narrow_range:
        title = "16-bit with little of the range used, so dark or flat without value_range=({}, {})"
        _section(title.format(*report.narrow_range), report.narrow.count, _lines(report.narrow))
    title = f"Not on the fast path ({_tally(report.slow.reasons.most_common())})"
    _section(title, report.slow.count, _lines(report.slow))
    title = f"Bad boxes ({_tally(report.boxes.reasons.most_common())})"
    _section(title, report.boxes.count, _lines(report.boxes), noun="place")
    _section("Broken", len(report.broken), map(str, report.broken), most=10 * SHOWN)


def _lines(found: Findings) -> Iterable[str]:
    return (f"{key}: {reason}" for key, reason in found.examples)


def _tally(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts)


def _section(title: str, count: int, lines: Iterable[str], most: int = SHOWN, noun: str = "file") -> None:
    if not count:
        return
    say()
    say(f"{title}: {counted(count, noun)}")
    for line in islice(lines, most):
        say(f"  {line}")
    if count > most:
        say(f"  and {count - most:,} more; see --json")
