import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import numbakernels as nk
from numbakernels._codegen import cache as disk

from ..support import copy_of_package, run_python

# A task that calls a routine, through the parallel driver. Prints how much was compiled.
CALL = """
import numpy as np, numbakernels as nk
from numbakernels._codegen import units
y = nk.im2col(np.ones((64, 40, 40), "f4"), 3, padding=1, pad_value=2)
assert (y[0, 0], y[0, 41]) == (2, 1), y[0, 0]
print(len(units.compilations))
"""


def compiled(cache, source=CALL, **environment):
    return int(run_python(source, NUMBAKERNELS_CACHE_DIR=cache, NUMBA_NUM_THREADS=2, **environment).stdout)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Eight processes fill one empty cache together."""
    cache = tmp_path_factory.mktemp("cache")
    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(compiled, [cache] * 8)) > 0
    return cache


def test_a_later_process_compiles_nothing(filled):
    assert compiled(filled) == 0
    assert not list(filled.rglob("*.draft"))


def test_damaged_entries_are_replaced(filled, tmp_path):
    cache = Path(shutil.copytree(filled, tmp_path / "cache"))
    for i, entry in enumerate(sorted(cache.glob("*/nk_gather*"))):
        content = entry.read_bytes()
        entry.write_bytes([content[: len(content) // 2], b"", content[:-9] + b"corrupted"][i % 3])
    assert compiled(cache) > 0
    assert compiled(cache) == 0


def test_no_writable_directory(tmp_path):
    (tmp_path / "file").touch()
    assert compiled(tmp_path / "file" / "cache") > 0


def test_directories_unused_for_a_month_are_pruned(filled, tmp_path):
    cache = Path(shutil.copytree(filled, tmp_path / "cache"))
    (own,) = cache.iterdir()
    ages = {own.name: 40, f"avx2-{'a' * 20}": 31, f"neon-{'b' * 20}": 29, "avx2-notes": 400}
    for name, days in ages.items():
        (cache / name).mkdir(exist_ok=True)
        (cache / name / "entry").touch()
        os.utime(cache / name, (time.time() - days * 86400,) * 2)
    assert compiled(cache) == 0
    assert ages.keys() - {path.name for path in cache.iterdir()} == {f"avx2-{'a' * 20}"}


def test_entries_unused_for_a_month_are_pruned_by_the_next_writer(filled, tmp_path):
    (own,) = Path(shutil.copytree(filled, tmp_path / "cache")).iterdir()
    (own / "stale").touch()
    next(own.glob("nk_gather*")).unlink()
    for entry in own.iterdir():
        os.utime(entry, (time.time() - 31 * 86400,) * 2)
    assert compiled(own.parent) > 0
    assert not (own / "stale").exists()
    assert compiled(own.parent) == 0


@pytest.fixture
def copied(filled, tmp_path):
    """A copy of the package and of its cache. It gives a function that edits a source, and one that makes the call."""
    copy_of_package(tmp_path)
    cache = shutil.copytree(filled, tmp_path / "cache")

    def edit(name, old, new):
        path = tmp_path / "numbakernels" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    return edit, lambda source=CALL: compiled(cache, source, PYTHONPATH=tmp_path)


def test_only_an_edit_to_a_kernels_code_recompiles_it(copied):
    edit, call = copied
    edit("_microkernels/runs.py", "\n\n\n@", "\n\n\n# A comment.\n@")
    edit("_codegen/code.py", '"""llvmlite\'s own', '"""Well, llvmlite\'s own')
    edit("_algorithms/tensor/im2col/plan.py", "\n\n\ndef ", "\nUNUSED = 1\n\n\ndef ")
    assert call() == 0
    edit("_microkernels/runs.py", "splat(target, value)", "splat(target, 0)")
    assert call(CALL.replace("(2, 1)", "(0, 1)")) > 0


def test_a_source_that_changes_under_a_process_does_not_spoil_the_cache(copied):
    edit_after_import = """
import pathlib, numbakernels._microkernels.runs as runs
path = pathlib.Path(runs.__file__)
path.write_text(path.read_text().replace("splat(target, value)", "splat(target, 0)"))
"""
    _, call = copied
    call(edit_after_import + CALL)
    assert call(CALL.replace("(2, 1)", "(0, 1)")) > 0


def test_each_vector_path_has_its_own_directory():
    source = "import numbakernels as nk; print(nk.info()['cache_dir'])"
    assert (run_python(source, NUMBAKERNELS_ISA="generic").stdout.strip() == nk.info()["cache_dir"]) == (
        nk.info()["isa"] == "generic"
    )


def test_each_version_has_its_own_directory(monkeypatch):
    assert disk.directory.__wrapped__() == (own := disk.directory())
    monkeypatch.setattr(nk, "__version__", "99")
    assert disk.directory.__wrapped__() != own


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """The directory of a cache that is yet to be made."""
    if not hasattr(os, "geteuid"):
        pytest.skip("needs owners and modes")
    monkeypatch.setattr(disk, "directory", lambda: tmp_path / "root" / "own")
    return disk.directory()


@pytest.mark.parametrize("umask", [0, 0o002, 0o022, 0o077], ids=oct)
def test_entries_pass_under_any_umask(umask, folder):
    previous = os.umask(umask)
    try:
        disk.write("entry", b"code")
    finally:
        os.umask(previous)
    assert disk.read("entry") == b"code"
    assert [path.stat().st_mode & 0o777 for path in (folder, folder / "entry")] == [0o755 & ~umask, 0o644 & ~umask]


@pytest.mark.parametrize("mode", [0o664, 0o646], ids=oct)
def test_an_entry_that_others_can_write_is_replaced(mode, folder):
    disk.write("entry", b"old")
    (folder / "entry").chmod(mode)
    assert disk.read("entry") is None
    disk.write("entry", b"new")
    assert disk.read("entry") == b"new"


@pytest.mark.parametrize("mode", [0o775, 0o1777], ids=oct)
def test_a_directory_that_others_can_write_is_not_used(mode, folder, caplog):
    disk._say_why_nothing_is_kept.cache_clear()
    disk.write("entry", b"code")
    folder.chmod(mode)
    for name in "second", "third":
        disk.write(name, b"code")
    assert (disk.read("entry"), os.listdir(folder), len(caplog.messages)) == (None, ["entry"], 1)
    assert "another user can write" in caplog.text


@pytest.mark.parametrize(
    ("of_folder", "of_entry", "is_read"), [(7, 7, True), (0, 0, True), (7, 8, False), (8, 7, False), (0, 8, False)]
)
def test_only_the_users_and_roots_entries_are_read(of_folder, of_entry, is_read, folder, monkeypatch):
    """The user is number 7, and the cache is read-only, as in an image."""
    disk.write("entry", b"code")
    fstat = os.fstat

    def with_owners(descriptor):
        mode, inode, device, links, _, *rest = fstat(descriptor)
        owner = of_folder if inode == folder.stat().st_ino else of_entry
        return os.stat_result((mode & ~0o222, inode, device, links, owner, *rest))

    monkeypatch.setattr(os, "fstat", with_owners)
    monkeypatch.setattr(os, "geteuid", lambda: 7)
    assert disk.read("entry") == (b"code" if is_read else None)


def test_an_entry_does_not_pass_in_another_place(folder, monkeypatch):
    disk.write("entry", b"code")
    shutil.copy(folder / "entry", folder / "other")
    assert disk.read("other") is None
    moved = folder.rename(folder.with_name("another version"))
    monkeypatch.setattr(disk, "directory", lambda: moved)
    assert disk.read("entry") is None
