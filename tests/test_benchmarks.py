"""The benchmarks' bookkeeping. Nothing here is timed, and no peer is installed."""

import io
import itertools
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, JpegImagePlugin
from support import ROOT, encode, texture

if sys.platform != "linux":
    pytest.skip("the benchmarks run on Linux only", allow_module_level=True)

from benchmarks import screenings
from benchmarks.__main__ import select
from benchmarks.compare import hold_contest, judge
from benchmarks.contenders import meters, workloads
from benchmarks.contenders.job import Job, derived
from benchmarks.environments import ENVIRONMENTS, Environment, Unavailable, is_ready
from benchmarks.inputs import Inputs, camera_jpeg, find_photos
from benchmarks.processes import Runner
from benchmarks.report import merged, render, summary
from benchmarks.rows import ROWS
from benchmarks.table import Contender, Contest, Row

JOB = Job("train", [], "", batch=8, threads=1, seconds=0, work="", started=0)
OURS = Contender("pixfeed", "")
PEERS = (*(Contender(name, "") for name in ("slow", "good", "best", "broken")), Contender("raw", "", same_files=False))
ROW = Row("row", "A row", Contest("contest", "train", Inputs.photos, PEERS), OURS, at_least=2)
RATES = {
    "pixfeed": [900, 100, 500],
    "slow": [10],
    "good": [220, 150, 160, 170],
    "best": [180, 200, 900, 190],
    "raw": [5e3],
}


def contest(peers=PEERS, rounds=3, ours=OURS, rates=RATES, limit=1e9):
    """The records of a contest with scripted rates, and the order of its runs."""
    scripts, order = {name: iter(values) for name, values in rates.items()}, []

    def run(contender):
        order.append(contender.name)
        if contender.name not in scripts:
            raise Unavailable("no such [library]")
        return {"images_per_s": next(scripts[contender.name])}

    return hold_contest([ours], peers, rounds, run, run, limit), order


def report(records):
    contenders = {name: asdict(record) for name, record in records.items()}
    details = {"files": 5, "mean_kb": 1, "batch": 8, "threads": 1, "contenders": contenders}
    machine = {"cpu": "CPU", "cpus": 1, "python": "3", "rounds": 3, "seconds": 1}
    return render({**machine, "contests": {"contest": details}, "rows": [judge(ROW, records)]})


def test_all_are_screened_and_the_fastest_two_alternate_with_pixfeed():
    _, order = contest()
    forward = ["good", "pixfeed", "best"]
    assert order == [peer.name for peer in PEERS] + forward + forward[::-1] + forward


def test_the_peer_has_the_best_median_among_those_that_read_the_same_files():
    result = judge(ROW, contest()[0])
    assert (result["peer"], result["peer_rate"], result["pixfeed"]) == ("best", 200, 500)
    assert (result["ratio"], result["met"]) == (2.5, True)
    assert judge(replace(ROW, at_least=3), contest()[0])["met"] is False


def test_one_peer_needs_no_screening_and_a_limit_leaves_one_round():
    assert contest(PEERS[1:2], limit=-1)[1] == ["good", "pixfeed"]


def test_a_distant_runner_up_is_dropped_unless_it_was_only_short_of_cpu():
    def finalists(busy_cores):
        figures = {"slow": (100, busy_cores), "good": (500, 2)}

        def run(contender):
            return dict(zip(("images_per_s", "busy_cores"), figures[contender.name], strict=True))

        return [name for name, record in hold_contest([], PEERS[:2], 1, run, run).items() if record.runs]

    assert (finalists(2), finalists(0.2)) == (["good"], ["slow", "good"])


def test_a_screening_is_recalled_only_for_the_same_peer_work_and_cpu(tmp_path):
    job, peer = replace(JOB, work=str(tmp_path)), Contender("dali/aa", "dali:batches", "aa", "dali")
    screenings.remember(screenings.place_of(peer, job, "CPU"), {"images_per_s": 5})
    assert screenings.recall(screenings.place_of(peer, replace(job, seconds=9), "CPU")) == {"images_per_s": 5}
    changes = [{"threads": 2}, {"batch": 1}, {"files": ["a"]}, {"workload": "eval"}, {"cold": True}]
    others = [(peer, replace(job, **change), "CPU") for change in changes]
    for other in [*others, (peer, job, "Other"), (replace(peer, variant="noaa"), job, "CPU")]:
        assert screenings.recall(screenings.place_of(*other)) is None


def test_saved_results_are_merged_and_sorted_worst_first():
    def saved(cpu="CPU", **ratios):
        rows = [judge(ROW, contest()[0]) | {"name": name, "ratio": ratio} for name, ratio in ratios.items()]
        return {"cpu": cpu, "cpus": 1, "python": "3", "contests": {"contest": {"contenders": {}}}, "rows": rows}

    lines = summary(merged([saved(a=3, b=0.5, c=2, d=1), saved(b=10)], {"a", "b", "c"})).splitlines()
    assert [line.split("`")[1] for line in lines[4:]] == ["c", "a", "b"]
    with pytest.raises(ValueError, match="Other"):
        merged([saved(), saved("Other")], set())


def test_a_cold_run_evicts_its_files_and_times_only_their_first_reading(monkeypatch):
    job, events = replace(JOB, files=["file"] * 80, cold=True, seconds=1e9), []

    def batches():
        while True:
            events.append("batch")
            yield np.random.default_rng(0).uniform(-2, 2, (8, 3, 224, 224)).astype(np.float32)

    monkeypatch.setattr(meters, "evict", events.append)
    meters.steady_figures(batches(), job)
    assert events == [job.files, *["batch"] * 10]


def test_a_primed_run_is_not_recorded_and_a_row_without_peers_is_judged_on_its_figure():
    ours = replace(OURS, primed=True)
    row = Row("cost", "", replace(ROW.contest, peers=()), ours, at_most=300)
    result = judge(row, contest((), rounds=2, ours=ours)[0])
    assert (result["pixfeed"], result["ratio"], result["met"]) == (300, None, True)


def test_the_report_shows_the_ratio_beside_its_target_and_hides_no_peer():
    text = report(contest()[0])
    assert "| 200 `best` | **2.50×** (3: 0.11–4.50) | 2×     |" in text
    assert "broken FAILED: no such [library]" in text
    assert "raw (not the same files)" in text and "| slow " in text


def test_no_target_is_met_without_a_peer_or_without_pixfeed():
    assert "not judged" in report(contest(PEERS[3:])[0])
    records, _ = contest(rates={name: rates for name, rates in RATES.items() if name != "pixfeed"})
    assert judge(ROW, records)["met"] is None
    assert "| FAILED" in report(records)


@pytest.mark.parametrize("fresh", [False, True])
def test_a_failing_process_gives_its_error_and_keeps_its_log(tmp_path, fresh):
    with Runner(tmp_path) as runner, pytest.raises(Unavailable, match=r"ModuleNotFoundError.*absent"):
        runner.run(Contender("absent/one", "absent:batches"), replace(JOB, work=str(tmp_path)), fresh)
    assert [path.name for path in tmp_path.iterdir()] == ["train-absent-one.log"]


def test_rows_are_declared_consistently():
    assert len({row.name for row in ROWS}) == len(ROWS)
    contests = {row.contest for row in ROWS}
    assert len({contest.name for contest in contests}) == len(contests)
    for contest in contests:
        contenders = {*contest.peers, *(row.ours for row in ROWS if row.contest == contest)}
        assert len({contender.name for contender in contenders}) == len(contenders)
        for contender in contenders:
            module, function = contender.entry.split(":")
            assert f"def {function}(" in (ROOT / f"benchmarks/contenders/{module}.py").read_text()
            assert contender.environment in (None, *ENVIRONMENTS)


def test_names_select_themselves_or_their_family():
    names = ["a/x", "a/x-y", "ab/x", "c-1", "c-2"]
    assert select("a, c-1", names) == {"a/x", "a/x-y", "c-1"}
    assert select("a/x,c", names) == {"a/x", "c-1", "c-2"}
    with pytest.raises(typer.BadParameter, match="'d' is none of: a/x"):
        select("d", names)


def test_photos_are_found_by_their_bytes_at_any_depth(tmp_path):
    (tmp_path / "a/b/.cache").mkdir(parents=True)
    for name in ("1.JPG", "a/2", "a/b/3.txt", "a/b/4.png", "a/._2", "a/b/.cache/5.jpg"):
        (tmp_path / name).write_bytes(encode(texture(8, 8)))
    (tmp_path / "notes.jpg").write_text("no picture")
    assert [Path(path).name for path in find_photos(tmp_path)] == ["1.JPG", "2", "3.txt", "4.png"]
    assert [Path(path).name for path in find_photos(tmp_path, 2)] == ["1.JPG", "3.txt"]


def test_derived_photos_are_420_and_near_the_size_asked_for(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/0.png").write_bytes(encode(texture(60, 80), "PNG"))
    inputs = Inputs(tmp_path / "photos", None, tmp_path / "work")
    camera = camera_jpeg(inputs.photos(), 0, (400, 300), 60_000)
    assert 52_000 < len(camera) <= 60_000
    for file, size in (io.BytesIO(camera), (400, 300)), (inputs.quality_75()[0], (80, 60)):
        with Image.open(file) as image:
            assert (image.size, JpegImagePlugin.get_sampling(image)) == (size, 2)


def test_derived_data_is_made_again_only_when_its_files_change(tmp_path):
    source, written = tmp_path / "source", []
    source.touch()

    def make():
        return derived(tmp_path, "copy", [str(source)], lambda path: written.append(path.touch()))

    assert make() == make() and len(written) == 1
    os.utime(source, (1, 1))
    assert make().exists() and len(written) == 2


def test_an_environment_is_ready_when_it_has_the_pinned_versions(tmp_path):
    assert not is_ready(tmp_path, Environment("numpy"))
    package = tmp_path / "lib/python3.14/site-packages/some_peer-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: some-peer\nVersion: 1.0+cpu\n")
    assert is_ready(tmp_path, Environment("some-peer==1.0"))
    assert not is_ready(tmp_path, Environment("some-peer==1.1"))
    assert not is_ready(tmp_path, Environment("some-peer==1.0", borrows_torch=True))


def test_the_rate_leaves_out_prefetched_batches_and_counts_short_ones(monkeypatch):
    clock = [0.0]

    def batches():
        yield from [range(8)] * meters.untimed_batches(JOB)
        for size in itertools.cycle([8, 8, 3]):
            clock[0] += size / 100
            yield range(size)

    monkeypatch.setattr(meters.time, "perf_counter", lambda: clock[0])
    assert meters.rate_figures(batches(), JOB)["images_per_s"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda batch: batch[1:], "shape"),
        (lambda batch: batch.astype(np.float64), "float64"),
        (np.asfortranarray, "contiguous"),
        (lambda batch: (batch + 2) / 4, "spans"),
        (lambda batch: batch * 60, "spans"),
        (lambda batch: batch * np.float32("nan"), "spans"),
        (lambda batch: np.concatenate([batch[:4], 0 * batch[4:]]), "blank"),
    ],
)
def test_a_wrong_first_batch_is_refused(spoil, message):
    batch = np.random.default_rng(0).uniform(-2, 2, (8, 3, 224, 224)).astype(np.float32)
    workloads.check_batch(batch, JOB)
    with pytest.raises(ValueError, match=message):
        workloads.check_batch(spoil(batch), JOB)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 5000), st.integers(1, 5000))
def test_the_peers_windows_lie_inside_the_picture(width, height):
    for window, limits in [
        (workloads.random_window, (width, height)),
        (workloads.centre_window, (width, height)),
        (workloads.letterbox_window, (640, 640)),
    ]:
        x, y, w, h = window(width, height)
        assert 0 <= x < x + w <= limits[0] and 0 <= y < y + h <= limits[1]


def test_the_peers_see_every_file_once_an_epoch():
    batches = workloads.index_batches(replace(JOB, files=["file"] * 12))
    indices = [index for batch in itertools.islice(batches, 3) for index in batch]
    assert sorted(indices[:12]) == sorted(indices[12:]) == list(range(12))
