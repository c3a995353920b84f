import pytest

from ..support import run_python


@pytest.mark.long
def test_gpu_cases_pass_in_the_simulator():
    source = "import pytest; raise SystemExit(pytest.main(['-q', '--tb=short', 'tests/gpu/cases.py']))"
    assert " passed" in run_python(source, NUMBA_ENABLE_CUDASIM=1).stdout


def test_without_the_extra_a_gpu_array_is_refused_with_its_name():
    source = """
        import sys, types, pytest, numbakernels as nk
        sys.modules["cupy"] = None
        x = types.SimpleNamespace(__cuda_array_interface__={})
        pytest.raises(nk.UnsupportedError, nk.max_pool2d, x, 2).match(r"numbakernels\\[cuda\\]")
    """
    run_python(source)
