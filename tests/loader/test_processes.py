"""Signals, forks, exits and memory, each in a process of its own."""

import signal
import subprocess
import sys
import textwrap

import pytest
from loader.helpers import TRAIN, epoch, open_paths, write_photos
from PIL import Image

import pixfeed as pf

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they fork and read /proc")
PRELUDE = """
import os, re, signal, sys, threading, time, warnings
import numpy as np
import pixfeed as pf

signal.signal(signal.SIGINT, signal.default_int_handler)
warnings.filterwarnings("ignore", ".*fork")
data = pf.open(sys.argv[1])
recipe = pf.Recipe(pf.RandomResizedCrop(24), pf.RandomHorizontalFlip(), pf.Normalize(0.5, 0.25))
def joined(batches):
    return np.concatenate([images for images, _ in batches]).tobytes()
def megabytes(name):
    with open("/proc/self/status") as status:
        return int(re.search(name + r":\\s*(\\d+)", status.read())[1]) / 1024
def start_measuring():
    with open("/proc/self/clear_refs", "w") as control:
        control.write("5")
    return megabytes("VmRSS")
"""


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    epoch(pf.Loader(open_paths(write_photos(folder, 40)), TRAIN, 8))  # so that no child has to compile
    return folder


def start(folder, script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), folder]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    with process:
        try:
            return process.communicate(timeout=180)
        finally:
            process.kill()


def run(folder, script):
    output, errors = finish(process := start(folder, script))
    assert (process.returncode, errors) == (0, "")
    return output


# Stands for a dead mount, or an image that takes long: no thread can be called back from it.
STUCK = """
def locate(indices):
    os.write(1, b"ready\\n")
    time.sleep(1000)
data.locate = locate
list(pf.Loader(data, recipe, 4))
"""
RUNNING = """
loader = pf.Loader(data, recipe, 4, shuffle=True, threads=4)
for number in range(10**6):
    for batch in loader:
        pass
    if number == 2:
        print("ready", flush=True)
"""


@pytest.mark.parametrize("script", [RUNNING, STUCK], ids=["running", "stuck"])
def test_ctrl_c_gives_one_traceback(photos, script):
    process = start(photos, script)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGINT)
    _, errors = finish(process)
    assert (process.returncode, errors.count("Traceback")) == (-signal.SIGINT, 1)
    assert errors.endswith("KeyboardInterrupt\n")


def test_exit_while_holding_an_iterator(photos):
    script = """
    batches = iter(pf.Loader(data[np.arange(10**5) % 40], recipe, 256, threads=8))
    print(len(next(batches).images))
    """
    assert run(photos, script) == "256\n"


def test_a_forked_child_carries_on(photos):
    script = """
    from pixfeed.loader import crew
    crew.FORK_SECONDS = 120

    def in_child(check):
        if not (child := os.fork()):
            signal.alarm(120)
            sys.exit(0 if check() else 1)
        print(os.waitpid(child, 0)[1])

    reference, loader = (pf.Loader(data, recipe, 4, shuffle=True) for _ in range(2))
    first, second = joined(reference), joined(reference)
    batches = iter(loader)
    head = [next(batches)]
    in_child(lambda: (joined([*head, *batches]), joined(loader)) == (first, second))
    assert joined([*head, *batches]) == first
    in_child(lambda: joined(loader) == second)
    in_child(lambda: True)
    assert joined(loader) == second

    # A lock that a thread holds during its task, as an import does, must not stay locked in the child.
    lock, is_held, locate = threading.Lock(), threading.Event(), data.locate
    def locked(indices):
        if indices[0]:
            with lock:
                is_held.set()
                time.sleep(0.03)
        return locate(indices)
    data.locate = locked
    batches = iter(pf.Loader(data, recipe, 4, threads=1))
    next(batches)
    is_held.wait()
    in_child(lambda: len(list(batches)) == 9)
    """
    assert run(photos, script).split() == ["0"] * 4


def test_a_loader_works_in_a_spawned_process(photos):
    script = """
    import multiprocessing
    loader = pf.Loader(data, recipe, 4, shuffle=True)
    list(loader)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(joined(pool.apply(list, [loader])) == joined(loader))
    """
    assert run(photos, script) == "True\n"


def test_memory_is_flat_over_epochs(photos):
    script = """
    paths = pf.open([data[i].key for i in range(40) if i % 4 < 3] * 60)
    array = pf.open(np.zeros((10**6, 1, 1, 3), np.uint8))
    for source, steps in ((paths, recipe), (array, pf.Recipe())):
        loader, sizes = pf.Loader(source, steps, 4096 if source is array else 64, shuffle=True, threads=2), []
        for _ in range(4):
            for batch in loader:
                pass
            sizes.append(megabytes("VmRSS"))
        for _ in range(5):
            next(iter(loader))
        print(max(sizes[3], megabytes("VmRSS")) - max(sizes[:2]))
    """
    assert max(map(float, run(photos, script).split())) < 40


def test_small_images_take_no_memory_for_seek_points(photos):
    script = """
    loader = pf.Loader(data[np.zeros(20_000, int)], pf.Recipe(pf.RandomCrop(4)), 64, threads=2)
    next(iter(loader))
    before = megabytes("VmRSS")
    for batch in loader:
        pass
    print(megabytes("VmRSS") - before)
    """
    assert float(run(photos, script)) < 50  # A page for each would be 80 MB.


def test_memory_is_bounded_with_large_images(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", str(1 << 20))  # These small stand-ins then go back as huge ones do.
    large, exif = Image.new("RGB", (3000, 2000), "teal"), Image.Exif()
    exif[274] = 6
    large.save(tmp_path / "0.jpg", progressive=True)
    large.save(tmp_path / "1.jpg", exif=exif)
    large.save(tmp_path / "2.jpg")
    Image.new("RGB", (8, 8)).save(tmp_path / "3.jpg")
    script = """
    from pixfeed.rendering import huge, other_formats, request, workspace
    huge.HUGE_PIXELS = request.HUGE_PIXELS = huge.BUDGET_PIXELS = workspace.KEPT_BYTES = 5_000_000
    other_formats.HUGE_PIXELS = 5_000_000
    recipe(data[0].key)
    for index in (0, 1):
        before = start_measuring()
        joined(pf.Loader(data[[index] * 16], pf.Recipe(pf.Resize((24, 24))), 4, threads=16))
        print(megabytes("VmHWM") - before)

    before = start_measuring()
    batches = iter(pf.Loader(data[[3] * 500 + [2] * 500], pf.Recipe(dtype="uint8"), 1, threads=2, readers=0))
    for _ in range(502):
        next(batches)
    while threading.active_count() > 1:
        time.sleep(0.01)
    print(megabytes("VmHWM") - before)
    """
    by_pillow, turned, of_varying_size = map(float, run(tmp_path, script).split())
    assert by_pillow < 200  # One takes 42 MB, and 16 at once 670.
    assert turned < 150  # One takes 18 MB, and 16 at once 290.
    assert of_varying_size < 300  # One takes 18 MB, and full chunks of them 2,900.
