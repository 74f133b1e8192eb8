import json
import os
import runpy
import subprocess
import sys

import pytest
from loader.helpers import TRAIN, numbered, open_paths, write_photos
from support import ROOT
from support import write_photos as write_classes

import pixfeed as pf
from pixfeed.loader.cpus import usable_cpus

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:::torch")
LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def hosted():
    pytest.importorskip("lightning")
    from training import two_ranks

    return two_ranks


def run(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | LOOPBACK, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def plain(loader, epochs):
    batches = (batch for _ in range(epochs) for batch in loader)
    return [[b.labels[b.valid].tolist(), pytest.approx(b.images.sum(dtype=float))] for b in batches]


@pytest.mark.parametrize(
    "when", [{"every_n_train_steps": 1}, {"save_on_train_epoch_end": True}, {"save_on_train_epoch_end": False}]
)
def test_lightning_resumes_from_every_checkpoint(tmp_path, hosted, when):
    from lightning.pytorch import Trainer, callbacks

    data = numbered(6)
    saving = callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **when)
    Trainer(max_epochs=3, callbacks=saving, **hosted.QUIET).fit(model := hosted.Model(), *hosted.loaders(data))
    expected, checkpoints = plain(hosted.loaders(data)[0], 3), list(tmp_path.glob("*.ckpt"))
    assert model.seen == expected and len(checkpoints) >= 3
    for path in checkpoints:
        trainer = Trainer(max_epochs=3, enable_checkpointing=False, **hosted.QUIET)
        trainer.fit(model := hosted.Model(), *hosted.loaders(data, to="torch"), ckpt_path=path, weights_only=True)
        assert model.seen == expected[int(path.stem.removeprefix("step=")) :], path.name


@pytest.mark.parametrize(("stop", "limit"), [(4, 3), (3, 3), (2, 2)])
def test_lightning_goes_on_beyond_max_steps(tmp_path, hosted, stop, limit):
    from lightning.pytorch import Trainer, callbacks

    def seen(steps, checkpoint=None):
        saving = callbacks.ModelCheckpoint(tmp_path / str(steps), "last", every_n_train_steps=stop)
        trainer = Trainer(max_steps=steps, limit_train_batches=limit, callbacks=saving, **hosted.QUIET)
        trainer.fit(model := hosted.Model(), hosted.loaders(numbered(6))[0], ckpt_path=checkpoint)
        return model.seen

    assert seen(stop) + seen(7, tmp_path / f"{stop}/last.ckpt") == seen(8)[:7]


def test_lightning_moves_and_casts_a_batch_with_boxes(tmp_path, hosted):
    import torch
    from lightning.fabric.utilities import move_data_to_device
    from lightning.pytorch.plugins import DoublePrecision

    (tmp_path / "images").mkdir(), (tmp_path / "labels").mkdir()
    write_photos(tmp_path / "images", 1)
    (tmp_path / "labels/000.txt").write_text("0 0.5 0.5 0.9 0.9")
    (batch,) = pf.Loader(pf.open(tmp_path), TRAIN, 1, to="torch")
    batch = move_data_to_device(DoublePrecision().convert_input(batch), "meta")
    assert batch.images.dtype == batch.boxes[0].dtype == torch.float64
    assert all(one.is_meta for one in (batch.images, *batch.labels, *batch.boxes, batch.valid, batch.flat_boxes()))


def test_lightning_on_two_devices_without_a_launcher(tmp_path, hosted):
    (paths := write_photos(tmp_path, 13))[3].write_bytes(b"")
    run(hosted.__file__, tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for rank, found in enumerate(ranks):
        expected = plain(hosted.loaders(open_paths(paths), rank=rank, world_size=2)[0], 2)
        assert len(expected) == 8 and found["unbroken"]["seen"] == expected and found["resumed"]["seen"] == expected[6:]
        assert found["unbroken"]["threads"] <= usable_cpus()
    assert sorted(ranks[0]["resumed"]["scored"] + ranks[1]["resumed"]["scored"]) == [0, 1, 2, *range(4, 13)]


def test_accelerate_keeps_the_loader_and_its_state(tmp_path):
    accelerate = pytest.importorskip("accelerate")

    def prepared():
        accelerator = accelerate.Accelerator(cpu=True)
        loader = accelerator.prepare(pf.Loader(numbered(10), TRAIN, 2, shuffle=True, device=accelerator.device))
        accelerator.register_for_checkpointing(loader)
        return accelerator, loader

    accelerator, loader = prepared()
    list(loader)
    assert accelerate.utils.send_to_device(next(batches := iter(loader)), "meta").images.is_meta
    accelerator.save_state(tmp_path)
    accelerator, resumed = prepared()
    accelerator.load_state(tmp_path)
    assert [batch.images.tolist() for batch in resumed] == [batch.images.tolist() for batch in batches] != []


def test_the_example_trains_under_torchrun_and_resumes_alone(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torchvision")
    write_classes(tmp_path)
    example = [ROOT / "examples/fine_tune.py", tmp_path / "photos/train", tmp_path / "photos/val", "--from-scratch"]
    example += ["--size", "32", "--batch-size", "2", "--checkpoint", tmp_path / "last.pt"]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
    launcher += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    (line,) = run(*launcher, *example, "--epochs", "1").splitlines()
    assert line.startswith("Epoch 0: 2 steps") and "of 8 right" in line
    monkeypatch.setattr(sys, "argv", [*map(str, example), "--epochs", "2"])
    runpy.run_path(str(example[0]), run_name="__main__")
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("Epoch 1: 4 steps") and "of 8 right" in line
