"""PyTorch's data sets, samplers and transforms, where a loader meets them."""

import io
import pickle
import time
from pathlib import Path

import numpy as np
import pytest
from loader.helpers import CORNER, TRAIN, epoch, numbered, open_paths, write_photos
from PIL import Image
from support import texture
from support import write_photos as write_classes

import pixfeed as pf

torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
from torch.utils import data as tud  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision.transforms import v2  # noqa: E402


class Items(tud.Dataset):
    def __init__(self, items, **attributes):
        vars(self).update(attributes, items=items, reads=0)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        self.reads += 1
        if isinstance(self.items[index], Exception):
            raise self.items[index]
        return self.items[index]


@pytest.mark.parametrize(
    "form", [str, Path, Path.read_bytes, lambda path: torch.from_numpy(np.fromfile(path, np.uint8))]
)
def test_a_data_set_of_paths_or_bytes(tmp_path, form):
    paths = write_photos(tmp_path, 5)
    expected = epoch(pf.Loader(open_paths(paths), TRAIN, 2))
    dataset = Items([(form(path), torch.tensor(9 - i)) for i, path in enumerate(paths)])
    for data in (dataset, pickle.loads(pickle.dumps(pf.open(dataset)))):
        batches = list(pf.Loader(data, TRAIN, 2))
        assert np.array_equal(epoch(batches), expected) and epoch(batches, "labels").tolist() == [9, 8, 7, 6, 5]
    assert pf.open(Items([form(path) for path in paths])).labels.tolist() == [-1] * 5
    assert pf.open(dataset, labels=list("babab")).labels.tolist() == [1, 0, 1, 0, 1]


def test_an_image_folder_keeps_its_classes_or_says_what_to_write(tmp_path):
    write_classes(tmp_path)
    root = tmp_path / "photos/train"
    paths = torchvision.datasets.ImageFolder(root, loader=str)
    assert list(pf.open(paths)) == list(pf.open(root)) and pf.open(paths).classes == ["cat", "dog"]
    assert pf.open(paths, classes=["dog", "cat"]).labels.tolist() == [1] * 4 + [0] * 4
    assert list(pf.open(tud.Subset(paths, [5, 0]))) == list(pf.open(root)[[5, 0]])
    with pytest.raises(TypeError, match=r"ImageFolder\[0\] gives Image.*pf.open\('.*train'\)"):
        pf.open(torchvision.datasets.ImageFolder(root))


def test_targets_save_reading_and_are_checked(tmp_path):
    content = write_photos(tmp_path, 1)[0].read_bytes()
    dataset = Items([(content, 1)] * 100, targets=[1, 0] + [1] * 98)
    data = pf.open(dataset)
    assert dataset.reads < 20
    with pytest.raises(pf.DataError, match=r"Items\[1\] has the label 1, and its targets say 0"):
        list(pf.Loader(data, CORNER, 50))
    assert pf.open(Items([(content, 1)] * 9, targets=[0] * 9)).labels.tolist() == [1] * 9


def test_one_open_file_may_serve_all_items(tmp_path):
    paths = write_photos(tmp_path, 40)
    ends, file = np.cumsum([0] + [p.stat().st_size for p in paths]), io.BytesIO(b"".join(map(Path.read_bytes, paths)))

    class Packed(Items):
        def __getitem__(self, index):
            file.seek(ends[index])
            time.sleep(0.0002)
            return file.read(ends[index + 1] - ends[index])

    expected = epoch(pf.Loader(open_paths(paths), CORNER, 8))
    assert np.array_equal(epoch(pf.Loader(Packed(paths), CORNER, 8, threads=4)), expected)


def test_bad_data_sets(tmp_path):
    content = write_photos(tmp_path, 1)[0].read_bytes()
    loader = pf.Loader(Items([content, FileNotFoundError("gone"), b"junk"]), CORNER, 3, on_error="skip")
    assert epoch(loader, "indices").tolist() == [0] and "gone" in loader.skipped[0].reason
    for dataset, message in [
        (Items([]), "has no items"),
        (Items(["a.jpg", content]), r"Items\[1\] gives bytes"),
        (tud.TensorDataset(torch.zeros(2, 3)), "not a path"),
        (tud.random_split(numbered(4), [3, 1])[0], r"data.split\(0.2\)"),
        (tud.ChainDataset([]), "cannot be indexed"),
    ]:
        with pytest.raises((TypeError, pf.DataError), match=message):
            pf.open(dataset)


def test_a_distributed_sampler_follows_whichever_set_epoch_is_called(monkeypatch):
    monkeypatch.setenv("RANK", "1"), monkeypatch.setenv("WORLD_SIZE", "2")
    data = numbered(20)
    ours, theirs = (tud.DistributedSampler(data, 2, 1) for _ in range(2))
    loader = pf.Loader(data, TRAIN, 4, sampler=ours)
    for number, set_epoch in [(5, ours.set_epoch), (6, int), (2, loader.sampler.set_epoch), (9, loader.set_epoch)]:
        set_epoch(number), theirs.set_epoch(number)
        assert epoch(loader, "indices").tolist() == list(theirs)
    assert (loader.sampler.num_replicas, len(loader.sampler), len(loader)) == (2, 10, 3)
    with pytest.raises(ValueError, match="leave out even"):
        pf.Loader(data, TRAIN, 4, sampler=ours, even=True)


def test_a_look_at_the_first_batch_does_not_put_a_rank_ahead():
    data = numbered(20)
    ours, theirs = (tud.DistributedSampler(data, 2, 0) for _ in range(2))
    next(iter(loader := pf.Loader(data, TRAIN, 4, sampler=ours)))
    for number in range(2):
        ours.set_epoch(number), theirs.set_epoch(number)
        assert epoch(loader, "indices").tolist() == list(theirs)


def test_pytorchs_other_samplers_are_shared_out(monkeypatch):
    def sampler():
        return tud.WeightedRandomSampler(range(20), 12, generator=torch.Generator().manual_seed(0))

    monkeypatch.setenv("RANK", "1"), monkeypatch.setenv("WORLD_SIZE", "2")
    assert epoch(pf.Loader(numbered(20), TRAIN, 4, sampler=sampler()), "indices").tolist() == list(sampler())[1::2]


@pytest.mark.parametrize(
    "make", [tud.RandomSampler, tud.SubsetRandomSampler, lambda items: tud.WeightedRandomSampler([1] * 20, 20, False)]
)
def test_ranks_share_one_order_however_torch_is_seeded(monkeypatch, make):
    monkeypatch.setenv("WORLD_SIZE", "2")
    shares = []
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank)), torch.manual_seed(rank)
        loader = pf.Loader(numbered(20), TRAIN, 4, sampler=(sampler := make(range(20))))
        shares.append([epoch(loader, "indices").tolist() for _ in range(2)])
        assert sampler.generator is None
    first, second = (ours + theirs for ours, theirs in zip(*shares, strict=True))
    assert sorted(first) == sorted(second) == list(range(20)) and first != second


def test_what_timms_script_reads():
    loader = pf.Loader(data := numbered(10), TRAIN, 4, shuffle=True, to="torch")
    assert loader.dataset is data and loader.batch_sampler is None and not loader.mixup_enabled
    loader.mixup_enabled = False
    loader.sampler.set_epoch(3)
    assert loader.epoch == 3 and len(loader.sampler) == 10
    assert [(input.size(0), target.size(0)) for input, target in loader] == [(4, 4), (4, 4), (2, 2)]


def suggested(transform):
    with pytest.raises(TypeError) as raised:
        pf.Loader(numbered(1), transform, 1)
    return eval(str(raised.value).partition("Write ")[2])


@pytest.mark.parametrize(
    "steps",
    [
        [
            v1.Resize(40, v1.InterpolationMode.BICUBIC),
            v1.CenterCrop(32),
            v1.ToTensor(),
            v1.Normalize([0.4] * 3, [0.2] * 3),
        ],
        [v2.ToImage(), v2.Resize((20, 30)), v2.RandomHorizontalFlip(1), v2.ToDtype(torch.float32, scale=True)],
        [v2.RandomCrop((56, 74), padding=(1, 2, 3, 4), fill=9), v2.Pad([1, 2]), v2.PILToTensor()],
    ],
)
def test_the_suggested_recipe_gives_torchvisions_pixels(steps):
    image, transform = Image.fromarray(texture(50, 70)), v1.Compose(steps)
    expected = transform(image).numpy()
    np.testing.assert_allclose(suggested(transform)(image), expected, atol=np.ptp(expected) / 120)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (v2.RandomResizedCrop(224, scale=(0.5, 1)), r"Write pf.RandomResizedCrop\(.*224.*, scale=\(0.5, 1.0\)\)$"),
        (v1.ToTensor(), "Leave ToTensor out"),
        (v1.Compose([v1.Resize(8), v1.AugMix()]), r"no step like this AugMix.*pf.Recipe\(pf.Resize\(8\)\)"),
    ],
)
def test_a_transform_as_a_step_says_what_to_write(step, message):
    with pytest.raises(TypeError, match=message):
        pf.Recipe(step)


@pytest.mark.parametrize(("name", "advice"), [("num_workers", "threads="), ("pin_memory", "device=")])
def test_a_data_loaders_arguments_are_explained(name, advice):
    with pytest.raises(TypeError, match=f"no {name}.*{advice}"):
        pf.Loader(numbered(4), TRAIN, 2, **{name: 1})
