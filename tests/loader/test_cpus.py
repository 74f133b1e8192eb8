import os

import pytest

from pixfeed.loader.cpus import usable_cpus

V1 = {"cpu/docker/a/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (None, {}, 64),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "20000000 100000\n"}, 64),
        ("0::/pod/a\n", {"pod/cpu.max": "400000 100000\n", "pod/a/cpu.max": "max 100000\n"}, 4),
        ("0::/not/mounted/here\n", {"cpu.max": "200000 100000\n"}, 2),
        ("5:cpuset:/\n4:cpu,cpuacct:/docker/a\n", {**V1, "cpu/docker/a/cpu.cfs_quota_us": "600000\n"}, 6),
        ("4:cpu,cpuacct:/docker/a\n", {**V1, "cpu/docker/a/cpu.cfs_quota_us": "-1\n"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cpus(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        if text:
            path = (tmp_path / "sys/fs/cgroup" / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    assert usable_cpus(tmp_path) == expected
