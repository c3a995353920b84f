import pytest

from numbakernels._algorithms.machine import Caches, read_caches

FIRST = [("Data", 1, "48K", "0,00010001"), ("Instruction", 1, "32K", "0,00010001")]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ([*FIRST, ("Unified", 2, "1280K", "0,00010001"), ("Unified", 3, "16384K", "ff")], (48, 1280, 6144)),
        ([*FIRST, ("Unified", 2, "4096K", "f,0000000f"), ("Unified", 3, "266240K", "ff")], (48, 1024, 12288)),
        ([*FIRST, ("Unified", 2, "512K", "3")], (48, 512, 192)),
    ],
    ids=["a core's own", "shared by four cores", "no third"],
)
def test_the_sizes_are_one_cores(listed, expected, tmp_path):
    for number, values in enumerate(listed):
        (folder := tmp_path / f"cache/index{number}").mkdir(parents=True)
        for name, value in zip(("type", "level", "size", "shared_cpu_map"), values, strict=True):
            (folder / name).write_text(f"{value}\n")
    assert read_caches(tmp_path) == tuple(size << 10 for size in expected)


def test_a_system_that_lists_none_gets_typical_ones(tmp_path):
    assert read_caches(tmp_path) == Caches()
    (tmp_path / "cache/index0").mkdir(parents=True)
    (tmp_path / "cache/index0/size").write_text("32K\n")
    assert read_caches(tmp_path) == Caches()
