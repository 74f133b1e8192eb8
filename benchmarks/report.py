"""The results as Markdown tables, which read well in a terminal and paste into the docs."""

import statistics
from typing import Any

from .compare import RATE


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def _contest(name: str, contest: dict[str, Any]) -> str:
    rows, failures = [], []
    for contender, record in contest["contenders"].items():
        if record["failure"]:
            failures.append(f"- {contender} FAILED: {record['failure']}")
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
        "\n".join(failures),
    ]
    return "\n\n".join(filter(None, parts))


def _row(row: dict[str, Any]) -> list[str]:
    ratio = target = ""
    if row["ratio"] is not None:
        ratio = f"{row['ratio']:.2f}× ({min(row['ratio_by_round']):.2f}–{max(row['ratio_by_round']):.2f})"
    if row["at_least"] is not None:
        target = f"≥ {row['at_least']:g}×"
    elif row["at_most"] is not None:
        target = f"≤ {row['at_most']:g} {row['unit']}"
    verdict = {True: "met", False: "MISSED", None: "not judged" if target else ""}[row["met"]]
    return [
        row["name"],
        row["title"],
        "" if row["pixfeed"] is None else f"{number(row['pixfeed'])} {row['unit']}",
        f"{number(row['peer_rate'])} {row['peer']}" if row["peer"] else "",
        ratio,
        target,
        "FAILED" if row["failure"] else verdict,
    ]


def render(results: dict[str, Any]) -> str:
    header = ["Row", "Work", "pixfeed", "The peer", "Ratio (rounds)", "Target", "Verdict"]
    parts = [_contest(name, contest) for name, contest in results["contests"].items()]
    parts.append("{cpu}, {cpus} CPUs, Python {python}; rounds {rounds}, each of {seconds:g} s".format_map(results))
    parts.append(_table(header, [_row(row) for row in results["rows"]]))
    return "\n\n".join(parts)
