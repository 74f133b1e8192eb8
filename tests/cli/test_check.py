import json
from pathlib import Path


def test_sound_data(run):
    report = run("check", "photos/train", "--json").json
    assert report["formats"] == {"JPEG": 8} and report["classes"] == {"cat": 4, "dog": 4} and not report["broken"]
    assert report["sizes"]["height"] == {"min": 300, "median": 333, "max": 375}


def test_a_broken_file_sets_the_status_and_its_name_stays_text(run):
    Path("photos/train/cat/\x1b[31m.jpg").write_bytes(b"")
    result = run("check", "photos/train")
    assert result.status == 1 and "[31m.jpg is empty" in result.out and "\x1b" not in result.out
    result = run("check", "photos/train", "--json")
    assert result.status == 1 and len(json.loads(result.out)["broken"]) == 1
