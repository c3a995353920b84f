"""The kernels that spare 8-bit layers instructions on CPUs without a dot product of bytes."""

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._codegen.numba_internals import host_cpu_features

from ..checks.quantized import check_integer_winograd, check_weights_of_7_bits
from ..support import run_python, seeded


@pytest.mark.parametrize("classes", [None, "wide_classes"])
def test_integer_winograd_is_exact(channels_last, classes, request):
    if classes:
        request.getfixturevalue(classes)
    for rng in seeded(12, channels_last, classes):
        check_integer_winograd(rng, channels_last)


@pytest.mark.parametrize(("pixel", "tap"), [(np.uint8(255), np.int8(-128)), (np.int8(-128), np.int8(-128))])
def test_integer_winograd_takes_only_sums_that_fit(pixel, tap):
    def layer(channels):
        return nk.conv2d(np.full((1, channels, 5, 5), pixel), np.full((3, channels, 3, 3), tap), algorithm="winograd")

    assert set(layer(1826).flat) == {int(pixel) * int(tap) * 9 * 1826}
    with pytest.raises(nk.UnsupportedError, match="would overflow int32 with 1828 input channels"):
        layer(1828)


def test_weights_of_7_bits():
    check_weights_of_7_bits()


@pytest.mark.long
@pytest.mark.skipif("avx2" not in nk.info()["available"], reason="needs x86")
def test_weights_of_7_bits_without_vnni():
    source = """
from numbakernels._codegen import dot
from tests.checks.quantized import check_weights_of_7_bits
check_weights_of_7_bits()
print(dot.multiplies_bytes(True), dot.multiplies_bytes(False))
"""
    features = ",".join("-" + name[1:] if "vnni" in name else name for name in host_cpu_features().split(","))
    assert run_python(source, NUMBA_CPU_FEATURES=features).stdout.split() == ["True", "False"]
