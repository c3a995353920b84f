import pytest

import numbakernels as nk

from ..support import run_python

MAIN = "import runpy; runpy.run_module('numbakernels', run_name='__main__')"


def test_info():
    assert f"isa: {nk.info()['isa']}" in run_python(MAIN, "info").stdout.splitlines()


def test_bench_checks_every_algorithm():
    output = run_python(MAIN, "bench").stdout
    assert all(word in output for word in ("winograd", "direct", "im2col", "depthwise", "ok, auto"))
    assert "WRONG" not in output


@pytest.mark.long
def test_warmup_shows_progress():
    lines = run_python(MAIN, "warmup", "float32").stdout.splitlines()
    assert lines[0].startswith(f"1/{len(lines) - 1} ")
    assert lines[-1] == f"Ready: {nk.info()['cache_dir']}"


def test_mistakes_take_one_line():
    for result in (
        run_python(MAIN, "warmup", "text", check=False),
        run_python(MAIN, "info", check=False, NUMBAKERNELS_ISA="mmx"),
    ):
        assert result.returncode == 2
        assert len(result.stderr.splitlines()) == 1
