import subprocess
import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from loader.helpers import CORNER, TRAIN, epoch, numbered, open_paths, write_photos

import pixfeed as pf
from pixfeed.loader import line

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
every_device = pytest.mark.parametrize("device", [None, "cpu", pytest.param("cuda", marks=needs_gpu)])


@pytest.fixture(scope="module")
def boxed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yolo")
    (folder / "images").mkdir(), (folder / "labels").mkdir()
    for number, path in enumerate(write_photos(folder / "images", 4)):
        (folder / f"labels/{path.stem}.txt").write_text(
            f"{number % 2} 0.5 0.4 0.3 0.2\n1 0.3 0.6 0.2 0.2\n" * (number > 0)
        )
    return pf.open(folder)


def assert_same(tensors, arrays, device):
    if isinstance(arrays, list | tuple):
        for pair in zip(tensors, arrays, strict=True):
            assert_same(*pair, device)
    elif isinstance(arrays, np.ndarray) and arrays.dtype.kind in "biuf":
        assert tensors.device.type == (device or "cpu")
        np.testing.assert_array_equal(tensors.cpu().numpy(), arrays, strict=True)
    else:
        assert np.array_equal(tensors, arrays)


@every_device
@pytest.mark.parametrize("recipe", [TRAIN, CORNER, pf.Recipe(pf.Resize(20), dtype="float16")])
def test_tensors_equal_the_arrays(tmp_path, recipe, device):
    paths = write_photos(tmp_path, 11)
    paths[4].write_bytes(b"")
    options = {"shuffle": True, "on_error": "skip", "pad": recipe.dtype == "float16"}
    arrays, tensors = (
        pf.Loader(open_paths(paths), recipe, 3, **options, **more) for more in ({}, {"to": "torch", "device": device})
    )
    for _ in range(2):
        for expected, batch in zip(arrays, tensors, strict=True):
            assert_same(tuple(batch), tuple(expected), device)
            for name in ("indices", "valid", "sizes", "pixel_mask"):
                assert_same(getattr(batch, name), getattr(expected, name), device)
            assert tensors.state_dict() == arrays.state_dict()


@every_device
def test_boxes_and_all_that_is_made_of_them(boxed, device):
    recipe = pf.Recipe(pf.Resize(32))
    (expected,) = pf.Loader(boxed, recipe, 4, pad=True)
    (batch,) = pf.Loader(boxed, recipe, 4, pad=True, to="torch", device=device)
    for read in (
        lambda b: [b.boxes, b.labels, b.crowd, b.image_ids, b.source_sizes, b.pixel_mask],
        lambda b: [b.boxes_as("cxcywh", normalized=True), b.flat_boxes(), b.padded_boxes(count=3)],
    ):
        assert_same(read(batch), read(expected), device)
    predicted = [boxes.clone().requires_grad_() for boxes in batch.boxes]
    for ours, theirs in zip(batch.to_source(predicted), expected.to_source(expected.boxes), strict=True):
        np.testing.assert_allclose(ours.cpu(), theirs, atol=1e-4)


def test_nothing_is_copied(boxed):
    (arrays,) = pf.Loader(boxed, TRAIN, 4)
    from pixfeed.loader.tensors import shared

    for batch in (shared(arrays), arrays.to("cpu")):
        pairs = [(batch.images, arrays.images), (batch.boxes[1], arrays.boxes[1]), (batch.labels[1], arrays.labels[1])]
        assert all(tensor.data_ptr() == array.ctypes.data for tensor, array in pairs)
    assert torch.from_dlpack(arrays.images).data_ptr() == arrays.images.ctypes.data


@every_device
@pytest.mark.parametrize("keep", [lambda b: b.images[1, :, 2], lambda b: b.images.detach(), lambda b: b.labels])
def test_a_kept_tensor_never_changes(keep, device, monkeypatch):
    monkeypatch.setattr(line, "BLOCK_BYTES", 1)
    monkeypatch.setattr(line, "BLOCK_SAMPLES", 1)
    expected = [keep(batch).clone() for batch in pf.Loader(numbered(120), TRAIN, 4, to="torch")]
    kept = [keep(batch) for batch in pf.Loader(numbered(120), TRAIN, 4, to="torch", device=device)]
    assert all(torch.equal(ours.cpu(), theirs) for ours, theirs in zip(kept, expected, strict=True))


def test_memory_is_used_again_even_if_batches_on_a_device_are_kept(monkeypatch):
    from pixfeed.loader.devices import Delivery

    monkeypatch.setattr(line, "BLOCK_BYTES", 1)
    monkeypatch.setattr(line, "BLOCK_SAMPLES", 1)
    sizes, allocate = [], Delivery.allocate
    monkeypatch.setattr(Delivery, "allocate", lambda self, size: sizes.append(size) or allocate(self, size))
    kept = list(pf.Loader(numbered(200), TRAIN, 4, device="meta", threads=1))
    assert len(kept) == 50 and 0 < len(sizes) < 10 and kept[0].pixel_mask.is_meta


class LateCopy:
    """Reads its source only at the last moment, as a GPU may."""

    def __init__(self, batch, log):
        self.batch, self.log = batch, log
        log.append("begin")

    def finish(self):
        self.log.append("finish")
        return self.batch.images.copy()


def ahead(loader, log):
    from pixfeed.loader.devices import one_ahead

    return one_ahead(loader._supply.steps(*loader._schedule.begin()), lambda batch: LateCopy(batch, log))


def test_copies_run_one_ahead_and_keep_their_source(monkeypatch):
    monkeypatch.setattr(line, "BLOCK_BYTES", 1)
    monkeypatch.setattr(line, "BLOCK_SAMPLES", 1)
    expected = epoch(pf.Loader(numbered(80), TRAIN, 4))
    steps = list(ahead(pf.Loader(numbered(80), TRAIN, 4), []))
    assert np.array_equal(np.concatenate([images for (images,), _ in steps]), expected)
    assert [position for _, position in steps] == list(range(4, 81, 4))
    next(steps := ahead(pf.Loader(numbered(80), TRAIN, 4), log := []))
    assert log == ["begin", "begin", "finish"]
    steps.close()
    assert log[3:] == ["finish"]


def test_an_error_of_the_batch_ahead_waits_for_its_turn(tmp_path):
    (paths := write_photos(tmp_path, 4))[2].write_bytes(b"")
    steps = ahead(pf.Loader(open_paths(paths), TRAIN, 1), [])
    assert [next(steps)[1], next(steps)[1]] == [1, 2]
    with pytest.raises(pf.DataError, match="is empty"):
        next(steps)


def test_the_cuda_calls_against_a_stand_in(boxed, monkeypatch):
    """Tensors go to "meta". Each is made on the side stream, waited for, and then tied to the loop's stream."""
    log, empty = [], torch.empty

    def allocate(*size, pin_memory=False, **options):
        log.append("pinned" * pin_memory)
        return empty(*size, **options)

    @contextmanager
    def on(stream):
        log.append("enter")
        yield
        log.append("leave")

    event = SimpleNamespace(synchronize=lambda: log.append("wait"))
    side = SimpleNamespace(device=torch.device("meta"), record_event=lambda: log.append("record") or event)
    calls = {"device_count": lambda: 1, "current_device": int, "device": nullcontext, "stream": on}
    for name, call in (calls | {"Stream": lambda _: side, "current_stream": lambda _: "loop"}).items():
        monkeypatch.setattr(torch.cuda, name, call)
    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: log.append((id(tensor), stream)))
    batch = next(iter(loader := pf.Loader(boxed, TRAIN, 2, device="cuda")))
    assert log[0] == "pinned" and loader.state_dict()["position"] == 2
    order = [entry for entry in log if entry in ("enter", "record", "leave", "wait")]
    assert order == ["enter", "record", "leave"] * 2 + ["wait"] * 2
    for tensor in (batch.images, batch.indices, batch.valid, *batch.boxes, *batch.labels):
        assert tensor.is_meta and log.index((id(tensor), "loop")) > log.index("wait")


@needs_gpu
def test_a_busy_gpu_sees_every_batch_unchanged():
    data, recipe = numbered(600, 224), pf.Recipe(pf.RandomHorizontalFlip())
    expected = [int(batch.images.sum(dtype=np.float64)) for batch in pf.Loader(data, recipe, 20)]
    loader, sums = pf.Loader(data, recipe, 20, device="cuda"), []
    assert torch.from_numpy(loader._supply.delivery.allocate(4096)[64:]).is_pinned()
    with torch.cuda.stream(torch.cuda.Stream()):
        for images, _ in loader:
            torch.cuda._sleep(20_000_000)  # The loop runs far ahead of the GPU, and lets go of each batch.
            sums.append(images.sum(dtype=torch.float64))
        assert [int(total) for total in sums] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "jax"}, "to must be one of"),
        ({"to": "numpy", "device": "cpu"}, 'leave out to="numpy"'),
        ({"device": "gpu"}, "device='gpu' cannot be used"),
        ({"device": "cuda:99"}, "PyTorch finds"),
        ({"device": "xla"}, "device='xla' cannot be used"),
    ],
)
def test_an_unusable_device_gives_one_line(options, message):
    with pytest.raises(ValueError, match=message) as raised:
        pf.Loader(numbered(4), TRAIN, 2, **options)
    assert "\n" not in str(raised.value)


def test_without_torch_the_extra_is_named():
    code = "import sys, numpy, pixfeed as pf; sys.modules['torch'] = None; "
    code += "pf.Loader(pf.open(numpy.zeros((1, 8, 8, 3), 'u1')), pf.Recipe(), 1, to='torch')"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert errors.splitlines()[-1].endswith('needs the torch extra: pip install "pixfeed[torch]"')
