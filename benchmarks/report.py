"""The results as Markdown tables, which read well in a terminal and paste into the docs."""

import statistics
from typing import Any

from .compare import RATE


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths, strict=True)) + " |" for line in lines)


def _contest(name: str, contest: dict[str, Any]) -> str:
    rows = []
    for contender, record in contest["contenders"].items():
        runs = record["runs"] or [record["screening"] or {}]
        if RATE in runs[0]:
            figures = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            label = contender if record["same_files"] else f"{contender} (not the same files)"
            cells = [number(figures.get(key)) for key in (RATE, "busy_cores", "first_batch_s", "peak_mb")]
            rows.append((figures[RATE], [label, *cells, str(len(record["runs"]) or "screening")]))
    header = ["Contender", "Images/s", "Busy cores", "First batch, s", "Memory, MB", "Runs"]
    files = f"{contest['files']} files of {contest['mean_kb']:,.0f} kB on average, " if contest["files"] else ""
    parts = [
        f"{name}: {files}batch size {contest['batch']}, threads {contest['threads']}",
        _table(header, [cells for _, cells in sorted(rows, reverse=True)]) if rows else "",
    ]
    return "\n\n".join(filter(None, parts))


def _target(row: dict[str, Any]) -> str:
    if row["at_least"] is not None:
        target, miss = f"{row['at_least']:g}×", "short"
    elif row["at_most"] is not None:
        target, miss = f"{row['at_most']:g} {row['unit']}", "over"
    else:
        return ""
    return target + {True: "", False: f", **{miss}**", None: ", not judged"}[row["met"]]


def _beside_peer(row: dict[str, Any]) -> list[str]:
    ratio, by_round = "", row["ratio_by_round"]
    if row["ratio"] is not None:
        spread = f": {min(by_round):.2f}–{max(by_round):.2f}" if len(by_round) > 1 else ""
        ratio = f"**{row['ratio']:.2f}×** ({len(by_round)}{spread})"
    peer = f"{number(row['peer_rate'])} `{row['peer']}`" if row["peer"] else ""
    ours = "FAILED" if row["failure"] else number(row["pixfeed"])
    return [f"`{row['name']}`", row["title"], ours, peer, ratio, _target(row)]


def _alone(row: dict[str, Any]) -> list[str]:
    result = "" if row["pixfeed"] is None else f"{number(row['pixfeed'])} {row['unit']}"
    return [f"`{row['name']}`", row["title"], "FAILED" if row["failure"] else result, _target(row)]


def summary(results: dict[str, Any]) -> str:
    """The tables of docs/speed.md: the ratios, worst first, the figures that have no peer, and what failed."""
    rates = sorted((row for row in results["rows"] if row["unit"] == "images/s"), key=lambda row: row["ratio"] or 0)
    others = sorted(
        (row for row in results["rows"] if row["unit"] != "images/s"), key=lambda row: row["met"] is not False
    )
    parts = [
        "{cpu}, {cpus} CPUs, Python {python}. Rates are images/s.".format_map(results),
        rates and _table(["Row", "Work", "pixfeed", "Peer", "Ratio (rounds)", "Target"], [*map(_beside_peer, rates)]),
        others and _table(["Row", "Measure", "Result", "Limit"], [*map(_alone, others)]),
        "\n".join(
            f"- In {name}, {contender} FAILED: {record['failure']}"
            for name, contest in results["contests"].items()
            for contender, record in contest["contenders"].items()
            if record["failure"]
        ),
    ]
    return "\n\n".join(filter(None, parts))


def render(results: dict[str, Any]) -> str:
    return "\n\n".join([*(_contest(name, contest) for name, contest in results["contests"].items()), summary(results)])


def merged(saved: list[dict[str, Any]], names: set[str]) -> dict[str, Any]:
    """The rows of these `names`, each from the last results that measured it."""
    if len(machines := {(results["cpu"], results["cpus"]) for results in saved}) > 1:
        raise ValueError(f"these are from {sorted(machines)}")
    rows, contests = {}, {}
    for results in saved:
        for row in results["rows"]:
            if row["name"] in names and (row["pixfeed"] is not None or row["name"] not in rows):
                rows[row["name"]], contests[row["contest"]] = row, results["contests"][row["contest"]]
    return saved[-1] | {"contests": contests, "rows": list(rows.values())}
