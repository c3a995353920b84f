import re
import runpy

import numba
import pytest

from numbakernels._codegen import numba_internals

from ..support import ROOT

PRIVATE = re.compile(r"numba\.(core|misc|np|parfors)\b|\b_nrt\b|no_cfunc_wrapper|\._library\b|\._insert\b|_to_string\b")


def test_only_the_adapter_names_what_is_private():
    sources = (ROOT / "numbakernels").rglob("*.py")
    assert [path.name for path in sources if PRIVATE.search(path.read_text())] == ["numba_internals.py"]


@pytest.mark.parametrize("name", numba_internals.NAMES)
def test_a_name_that_moves_is_reported(name, monkeypatch):
    resolve = numba_internals.pkgutil.resolve_name
    monkeypatch.setattr("pkgutil.resolve_name", lambda wanted: resolve(wanted + "_moved" * (wanted == name)))
    with pytest.raises(ImportError, match=f"needs {name}, which Numba {numba.__version__} .* lacks"):
        runpy.run_path(numba_internals.__file__)


def test_machine_code_survives_a_round_trip():
    compiled = numba.cfunc("int64(int64)", **numba_internals.WITHOUT_ALLOCATOR)(lambda number: number + 1)
    library = numba_internals.load_library(numba_internals.object_code(numba_internals.library_of(compiled)))
    assert type(compiled.ctypes)(numba_internals.function_address(library, compiled.native_name))(1) == 2
