"""The default thread count under a container's CPU quota, on mock files."""

import pytest

import numbakernels as nk
from numbakernels._runtime import threads
from numbakernels._runtime.quota import cpu_quota

V2 = "cgroup2 cgroup2 rw"
V1 = "cgroup cgroup rw,cpu,cpuacct"


def v1(group, quota, period=100_000):
    return {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": period}


CASES = {
    "a container": ("0::/", "/", V2, {"cpu.max": "200000 100000"}, 2),
    "a fraction": ("0::/", "/", V2, {"cpu.max": "125000 50000"}, 3),
    "less than one": ("0::/", "/", V2, {"cpu.max": "10000 100000"}, 1),
    "no quota": ("0::/", "/", V2, {"cpu.max": "max 100000"}, None),
    "no controller": ("0::/a", "/", V2, {}, None),
    "a parent's": ("0::/a/b/c", "/", V2, {"a/cpu.max": "300 100", "a/b/c/cpu.max": "max 100"}, 3),
    "the tightest": ("0::/a/b:c", "/", V2, {"a/cpu.max": "800 100", "a/b:c/cpu.max": "400 100"}, 4),
    "a sibling's": ("0::/a", "/", V2, {"b/cpu.max": "100 100"}, None),
    "version 1": ("5:cpuset:/b\n4:cpu,cpuacct:/a\n0::/", "/", V1, v1("a", 200_000) | v1("b", 100_000), 2),
    "version 1 without": ("4:cpu:/", "/", V1, v1(".", -1), None),
    "version 1 nested": ("4:cpu:/a/b", "/", V1, v1(".", -1) | v1("a", 500_000) | v1("a/b", -1), 5),
    "a mounted subtree": ("4:cpu:/docker/x/y", "/docker/x", V1, v1(".", 600_000) | v1("y", 200_000), 2),
    "another subtree": ("4:cpu:/docker/x", "/docker/z", V1, v1(".", 100_000), None),
    "nonsense": ("what", "/", V2, {"cpu.max": "100 100"}, None),
}


@pytest.mark.parametrize(("groups", "top", "source", "files", "cpus"), CASES.values(), ids=CASES)
def test_quota(groups, top, source, files, cpus, tmp_path):
    folder = tmp_path / "control groups"
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")
    escaped = folder.as_posix().replace(" ", r"\040")
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    (tmp_path / "mountinfo").write_text(
        f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 20 0:26 {top} {escaped} rw,nosuid shared:4 - {source}\n"
    )
    assert cpu_quota(tmp_path) == cpus


def test_another_system_has_none(tmp_path):
    assert cpu_quota(tmp_path) is None


@pytest.mark.parametrize(
    ("quota", "environment", "count"),
    [
        (2, {}, 2),
        (None, {}, 64),
        (100, {}, 64),
        (2, {"OMP_NUM_THREADS": "8"}, 8),
        (2, {"OMP_NUM_THREADS": "many"}, 2),
        (2, {"NUMBA_NUM_THREADS": "64"}, 64),
    ],
)
def test_the_quota_holds_unless_a_count_is_given(quota, environment, count, monkeypatch):
    for name in "OMP_NUM_THREADS", "NUMBA_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(threads, "cpu_quota", lambda: quota)
    monkeypatch.setattr(threads, "_numbas_threads", lambda: 64)
    monkeypatch.setattr(threads, "_process", threads._Process(forked=False))
    assert threads.default_threads() == count
    with nk.options(threads=5):
        assert nk.info()["threads"] == 5
