"""The order of our work among the streams and graphs of its caller. These cases need a real GPU."""

import numpy as np
import pytest

import numbakernels as nk

from .conftest import needs_hardware

pytestmark = needs_hardware


def test_work_waits_for_the_callers_stream():
    torch = pytest.importorskip("torch")
    x = torch.zeros(8, 64, 64, 64, device="cuda")
    nk.max_pool2d(x, 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        y = nk.max_pool2d(x.fill_(1), 2)
        assert not torch.cuda.current_stream().query()
        assert y.min().item() == 1


class Pending:
    """An array that its own stream fills late. Only its interface names that stream."""

    def __init__(self, shape, value):
        import torch

        self.tensor, self.stream = torch.zeros(shape, device="cuda"), torch.cuda.Stream()
        self.__cuda_array_interface__ = self.tensor.__cuda_array_interface__ | {"version": 3}
        self.__cuda_array_interface__["stream"], self.value = self.stream.cuda_stream, value
        self.tensor.fill_(0).clone()  # loading a kernel would wait for the whole device
        torch.cuda._sleep(1)
        torch.cuda.synchronize()

    def start(self):
        import torch

        with torch.cuda.stream(self.stream):
            torch.cuda._sleep(10**9)
            self.tensor.fill_(self.value)


@pytest.mark.parametrize("late", ["x", "weight", "bias", "residual", "out"])
def test_work_waits_for_the_stream_of_every_operand(late, gpu):
    torch = pytest.importorskip("torch")
    shapes = {"x": (2, 8, 5, 5), "weight": (4, 8, 3, 3), "bias": (4,), "residual": (2, 4, 3, 3), "out": (2, 4, 3, 3)}
    given = {name: gpu.put(np.ones(shape, "f4")) for name, shape in shapes.items()}
    pending = given[late] = Pending(shapes[late], 1)
    x, out = given.pop("x"), given["out"]
    nk.conv2d(x, **given)  # compiling would outlast the delay
    torch.cuda.synchronize()
    pending.start()
    nk.conv2d(x, **given)
    assert not pending.stream.query()
    if late == "out":
        with torch.cuda.stream(pending.stream):
            assert pending.tensor.min().item() == 74
    else:
        assert gpu.get(out).min() == 74


def test_an_operand_is_read_before_its_own_stream_changes_it():
    torch = pytest.importorskip("torch")
    x, weight = Pending((2, 8, 5, 5), 1), Pending((4, 8, 3, 3), 1)
    weight.tensor.fill_(1)
    torch.cuda.synchronize()
    y = torch.zeros((2, 4, 3, 3), device="cuda")
    nk.conv2d(x, weight, out=y)
    x.start()
    nk.conv2d(x, weight, out=y)
    with torch.cuda.stream(weight.stream):
        weight.tensor.fill_(0)
    assert y.min().item() == 72


def test_cupy_can_read_the_result_for_an_unknown_array_at_once():
    x = Pending((2, 8, 6, 6), 1)
    nk.max_pool2d(x, 2).get()
    x.start()
    assert nk.max_pool2d(x, 2).get().min() == 1


def test_a_plan_waits_for_its_weight():
    weight = Pending((4, 8, 3, 3), 1)
    weight.start()
    assert nk.ConvPlan(weight).weight.min().item() == 1


def test_a_caller_can_record_our_calls_in_a_graph():
    torch = pytest.importorskip("torch")
    x, y = torch.ones(2, 8, 6, 6, device="cuda"), torch.zeros(2, 4, 4, 4, device="cuda")
    plan = nk.ConvPlan(np.ones((4, 8, 3, 3), "f4"), algorithm="direct")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for _ in range(4):
            plan(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        for _ in range(10):
            y += plan(x)
    x.fill_(2)
    graph.replay()
    np.testing.assert_allclose(y.cpu().numpy(), 10 * 2 * 72, 1e-5)
