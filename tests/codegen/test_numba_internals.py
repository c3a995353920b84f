import re
import runpy

import numba
import pytest

from numbakernels._codegen import machine_code, numba_internals
from numbakernels._codegen.numba_internals import backend, frontend, lowering

from ..support import ROOT

PRIVATE = re.compile(r"numba\.(core|misc|np|parfors)\b|\b_nrt\b|no_cfunc_wrapper|\._library\b|\._insert\b|_to_string\b")


def test_only_the_adapter_names_what_is_private():
    sources = (ROOT / "numbakernels").rglob("*.py")
    assert {path.parent.name for path in sources if PRIVATE.search(path.read_text())} == {"numba_internals"}


@pytest.mark.parametrize("name", numba_internals.NAMES.copy())
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_a_name_that_moves_is_reported(name, monkeypatch):
    resolve = numba_internals.pkgutil.resolve_name
    monkeypatch.setattr("pkgutil.resolve_name", lambda wanted: resolve(wanted + "_moved" * (wanted == name)))
    with pytest.raises(ImportError, match=f"needs {name}, which Numba {numba.__version__} .* lacks"):
        runpy.run_path(numba_internals.__file__)
        runpy.run_module(frontend.__name__)
        runpy.run_module(backend.__name__)
        runpy.run_module(lowering.__name__)


def test_machine_code_survives_a_round_trip():
    compiled = numba.cfunc("int64(int64)", **numba_internals.WITHOUT_ALLOCATOR)(lambda number: number + 1)
    address = machine_code.load(numba_internals.object_code_of(compiled), compiled.native_name)
    assert address != compiled.address
    assert type(compiled.ctypes)(address)(1) == 2
