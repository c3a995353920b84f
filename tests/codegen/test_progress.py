import io
import sys

import numba
import pytest
from ipykernel.iostream import OutStream

from numbakernels import nopython
from numbakernels._codegen import progress

from ..support import run_python

LINE = "numbakernels: compiling the direct kernel for float32. This happens only once.\n"


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = OutStream.__module__


@pytest.mark.parametrize(
    ("stream", "quiet", "patience", "expected"),
    [
        (Terminal, "", 0, LINE),
        (Notebook, "0", 0, LINE),
        (io.StringIO, "", 0, ""),
        (Terminal, "1", 0, ""),
        (Terminal, "", 1e9, ""),
    ],
)
def test_who_is_told(stream, quiet, patience, expected, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    monkeypatch.setenv("NUMBAKERNELS_QUIET", quiet)
    progress.expect("the direct kernel for float32")
    for _ in range(3):
        with progress.compiling():
            pass
    assert sys.stderr.getvalue() == expected
    sys.stderr.close()
    progress.say("nobody listens")


def test_nopython_says_so_too(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.delenv("NUMBAKERNELS_QUIET", raising=False)
    nopython._announce.cache_clear()
    for _ in range(2):
        with pytest.raises(numba.TypingError):
            numba.njit(lambda: nopython.im2col("no array", 1))()
    assert sys.stderr.getvalue().count("numbakernels: compiling nopython.im2col into your function") == 1


def test_a_call_that_compiles_says_so_once(tmp_path):
    source = """
        import sys, numpy as np, numbakernels as nk
        from numbakernels._codegen import progress
        progress.PATIENCE_SECONDS, sys.stderr.isatty = 0, lambda: True
        for size in (5, 6):
            nk.activate(np.ones(size, "f4"), "relu")
    """
    errors = run_python(source, NUMBAKERNELS_CACHE_DIR=tmp_path, NUMBAKERNELS_QUIET="").stderr
    assert errors == LINE.replace("direct", "elementwise")
