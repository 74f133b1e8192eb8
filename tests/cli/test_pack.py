from pathlib import Path

import pixfeed as pf


def test_packs_and_replaces_only_when_forced(run):
    assert "Packed 8 images into a.rec" in run("pack", "photos/train", "a.rec").out
    assert "--force" in run("pack", "photos/val", "a.rec").error
    result = run("pack", "photos/train", "photos/val", "a.rec", "--force", "--max-side", 380, "--json").json
    assert result["count"] == len(pf.open("a.rec")) == 16 and result["shrunk"] == 11


def test_a_broken_image_stops_it_or_is_reported(run):
    Path("photos/train/cat/1.jpg").write_bytes(b"")
    assert "--on-error skip" in run("pack", "photos/train", "shards").error
    assert not Path("shards").exists()
    assert "cat/1.jpg is empty" in run("pack", "photos/train", "shards", "--on-error", "skip", "--shard-mb", 1).err
    assert len(pf.open("shards")) == 7
