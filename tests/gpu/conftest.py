"""The fixture `gpu`, which moves arrays to the device and back by each library that we support."""

import contextlib

import numba
import pytest

SIMULATED = numba.config.ENABLE_CUDASIM
needs_hardware = pytest.mark.skipif(SIMULATED, reason="needs a real GPU")


class Simulated:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__array_interface__


class Library:
    def __init__(self, put, get, stream):
        self.put, self.get, self.stream = put, get, stream


def library(name):
    if name == "simulator":
        return Library(lambda a: Simulated(a.copy("K")), lambda a: getattr(a, "array", a), contextlib.nullcontext())
    if name == "cupy":
        cupy = pytest.importorskip("cupy")
        return Library(cupy.asarray, cupy.asnumpy, cupy.cuda.Stream(non_blocking=True))
    if name == "torch":
        torch = pytest.importorskip("torch")
        return Library(
            lambda a: torch.from_numpy(a).cuda(), lambda a: a.cpu().numpy(), torch.cuda.stream(torch.cuda.Stream())
        )
    from numba import cuda

    stream = cuda.stream()
    return Library(
        lambda a: cuda.to_device(a.copy(), stream),
        lambda a: (stream.synchronize(), a.copy_to_host())[1],
        contextlib.nullcontext(),
    )


@pytest.fixture(params=["simulator"] if SIMULATED else ["cupy", "torch", "numba"])
def gpu(request):
    chosen = library(request.param)
    chosen.name = request.param
    with chosen.stream:
        yield chosen
