"""Eager PyTorch is the reference of these tests."""

import copy
from contextlib import contextmanager

import torch
from torch.utils._pytree import tree_leaves

from numbakernels.torch import _report, backend

TOLERANCES = {torch.float32: 2e-4, torch.float64: 1e-10}  # of the largest magnitude, after several layers


def compiled(function, **settings):
    return torch.compile(function, backend=backend, **settings)


@contextmanager
def watching():
    """Gives a list, which the compiled calls fill with a row for each operator."""
    token = _report.watched.set(rows := [])
    try:
        yield rows
    finally:
        _report.watched.reset(token)


def left_to_pytorch(rows):
    return {row.operator for row in rows if row.reason}


def assert_close(ours, theirs, least_scale=1.0):
    for got, expected in zip(tree_leaves(ours), tree_leaves(theirs), strict=True):
        if expected is None or expected.dtype not in TOLERANCES:
            torch.testing.assert_close(got, expected)
        else:
            scale = max([least_scale, *expected.detach().nan_to_num(0, 0, 0).abs().flatten().sort()[0][-1:].tolist()])
            torch.testing.assert_close(got, expected, rtol=0, atol=TOLERANCES[expected.dtype] * scale, equal_nan=True)


def results_and_gradients(function, inputs):
    """The random numbers, and the gradient that the results are given, are the same in every call."""
    torch.manual_seed(1)
    inputs = [each.detach().clone().requires_grad_(each.is_floating_point()) for each in inputs]
    results = tree_leaves(function(*inputs))
    if losses := [(y * torch.randn(y.shape, dtype=y.dtype)).sum() for y in results if y.requires_grad]:
        torch.autograd.backward(losses)
    return results, [each.grad for each in inputs]


def state_of(model):
    return [parameter.grad for parameter in model.parameters()], list(model.buffers())


class Twins:
    """A model, and a copy of it that we compile."""

    def __init__(self, model, **settings):
        self.eager, self.copy = model, copy.deepcopy(model)
        self.compiled = compiled(self.copy, **settings)

    def both(self, change):
        for model in self.eager, self.copy:
            change(model)

    def check_step(self, *inputs):
        """Gives the rows of the compiled step."""
        expected = results_and_gradients(self.eager, inputs)
        with watching() as rows:
            got = results_and_gradients(self.compiled, inputs)
        assert_close((got, state_of(self.copy)), (expected, state_of(self.eager)))
        assert any(row.reason is None for row in rows), rows
        return rows
