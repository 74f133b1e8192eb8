"""Measures one contender: `python -m benchmarks.contenders MODULE:FUNCTION JOB.json FIGURES.json`."""

import json
import pkgutil
import sys
from pathlib import Path

from .job import Job
from .meters import steady_figures


def main(entry: str, job_path: str, figures_path: str) -> None:
    job = Job(**json.loads(Path(job_path).read_text()))
    result = pkgutil.resolve_name(entry)(job)
    figures = result if isinstance(result, dict) else steady_figures(result, job)
    Path(figures_path).write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
