"""The table of operators, forward and backward, against eager PyTorch."""

import pytest
import torch
from torch.nn import functional as F

from .support import assert_close, compiled, left_to_pytorch, results_and_gradients, watching

LINE, IMAGE, VOLUME, CHANNELS = (2, 6, 19), (2, 6, 9, 11), (2, 6, 5, 6, 7), (6,)


def pooled(x):
    """A region needs a layer, or it stays in PyTorch."""
    return F.avg_pool2d(x, 2, 1)


def on_pooled(*functions):
    """Each function has an input of its own, so that no gradient hides behind another."""
    return lambda *xs: [pooled(f(pooled(x) * 6)) for f, x in zip(functions, xs, strict=True)], *[IMAGE] * len(functions)


def resized(mode, shape, *settings):
    return lambda x: [F.interpolate(x, mode=mode, **each) for each in settings], shape


def batch_norms(x, weight, bias):
    mean, variance = bias.detach().clone(), weight.detach().exp()
    frozen = F.batch_norm(x, mean.clone(), variance.clone(), weight, bias)
    trained = F.batch_norm(x, mean, variance, weight, bias, training=True, momentum=0.3)
    return frozen, trained, F.batch_norm(x, None, None, training=True), mean, variance


SCALES = {"scale_factor": 2}, {"scale_factor": 0.6}, {"size": 13}
ALIGNED = *SCALES, {"size": 4, "align_corners": True}, {"scale_factor": 1.7, "align_corners": True}
CASES = {
    "conv1d": (lambda x, w, b: F.conv1d(x, w, b, 2, 3, 2), LINE, (6, 6, 4), CHANNELS),
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, padding=1), IMAGE, (6, 6, 3, 3), CHANNELS),
    "conv2d in groups": (lambda x, w: F.conv2d(x, w, None, (2, 1), (0, 2), 1, 3), IMAGE, (9, 2, 3, 2)),
    "conv2d, uneven padding": (lambda x, w: F.conv2d(x, w, padding="same", groups=6), IMAGE, (6, 1, 2, 4)),
    "conv3d": (lambda x, w: F.conv3d(x, w, None, (1, 2, 1), 1), VOLUME, (4, 6, 3, 3, 3)),
    "transposed 1-D": (lambda x, w: F.conv_transpose1d(x, w, None, 3, 1, 2), LINE, (6, 4, 5)),
    "transposed 2-D": (lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1, 1, 2), IMAGE, (6, 3, 3, 3), CHANNELS),
    "transposed 3-D": (lambda x, w: F.conv_transpose3d(x, w, None, 2), VOLUME, (6, 4, 2, 2, 2)),
    "dense": (lambda x, w, b: (F.linear(x, w, b), F.linear(x.flatten(0, 1), w), x @ x.mT), LINE, (6, 19), CHANNELS),
    "max pools": (lambda x: (F.max_pool2d(x, 3, 2, 1, 1, True), *F.adaptive_max_pool2d(x, (4, 3), True)), IMAGE),
    "max pools, 3-D": (lambda x: (F.max_pool3d(x, 2, dilation=(1, 2, 1)), F.adaptive_max_pool3d(x, 2)), VOLUME),
    "averages": (lambda x: (F.avg_pool2d(x, 3, 2, 1, True, False), F.adaptive_avg_pool2d(x, (4, 3))), IMAGE),
    "averages, 3-D": (lambda x: (F.avg_pool3d(x, 2, divisor_override=3), F.adaptive_avg_pool3d(x, 3)), VOLUME),
    "nearest": resized("nearest", IMAGE, *SCALES),
    "linear": resized("linear", LINE, *ALIGNED),
    "bilinear": resized("bilinear", IMAGE, *ALIGNED),
    "bicubic": resized("bicubic", IMAGE, *ALIGNED),
    "trilinear": resized("trilinear", VOLUME, *ALIGNED),
    "batch norm": (batch_norms, IMAGE, CHANNELS, CHANNELS),
    "group norm": (lambda x, w, b: (F.group_norm(x, 2, w, b), F.group_norm(x, 3)), VOLUME, CHANNELS, CHANNELS),
    "instance norm": (lambda x, w, b: F.instance_norm(x, weight=w, bias=b), IMAGE, CHANNELS, CHANNELS),
    "layer norm": (lambda x, w, b: (F.layer_norm(x, (19,), w, b), F.layer_norm(x, (6, 19))), LINE, (19,), (19,)),
    "kinked activations": on_pooled(F.relu, F.relu6, F.leaky_relu, F.hardsigmoid, F.hardswish),
    "smooth activations": on_pooled(
        torch.sigmoid, torch.tanh, F.silu, F.gelu, lambda x: F.gelu(x, approximate="tanh"), F.elu, F.selu
    ),
    "softmax": on_pooled(lambda x: x.softmax(1), lambda x: x.log_softmax(-1)),
    "arithmetic": on_pooled(
        lambda x: torch.add(x, x * x, alpha=3) - 2, lambda x: (1 - x) / (x**2 + 1), lambda x: -x.exp().sqrt()
    ),
    "powers": on_pooled(lambda x: (x**2 + 1).log(), lambda x: (x**2 + 1).rsqrt(), lambda x: 1 / (x.abs() + 1)),
    "reductions": on_pooled(lambda x: x * x.mean() - x.sum(), lambda x: x.mean(1) + x.sum((0, 1), True).squeeze(0)),
    "joins": on_pooled(
        lambda x: torch.cat(x.split(4, 1)[::-1], 1), lambda x: F.pad(x, (1, -2, 0, 3), value=2), lambda x: x[:, 1:, -4:]
    ),
    "views": on_pooled(lambda x: x.permute(0, 3, 1, 2).reshape(2, 8, -1), lambda x: x[1, None].expand(3, -1, -1, -1)),
    "dropout": on_pooled(F.dropout),
}
# Their gradients, or their random numbers, need operators that are not in the table.
PARTLY_IN_PYTORCH = {"powers", "views", "dropout"}


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients_are_pytorchs(name, channels_last):
    function, *shapes = CASES[name]
    inputs = list(map(torch.randn, shapes))
    if channels_last:
        inputs = [x.movedim(1, -1).contiguous().movedim(-1, 1) if x.ndim > 1 else x for x in inputs]
    with watching() as rows:
        got = results_and_gradients(compiled(function), inputs)
    assert_close(got, results_and_gradients(function, inputs))
    assert {row.graph for row in rows if not row.reason} == {"forward", "backward"}
    assert name in PARTLY_IN_PYTORCH or not left_to_pytorch(rows)


@pytest.mark.parametrize("name", ["kinked activations", "smooth activations", "max pools"])
def test_kinks_ties_and_nan_are_treated_as_pytorch_does(name):
    """Some of PyTorch's gradients at NaN differ between its vector and scalar loops, so they are no reference."""
    function, *shapes = CASES[name]
    levels = torch.tensor([torch.nan, -0.5, 0, 0.5, 1, 0, 1, -50, 50, 0, 1, 0])
    inputs = [levels.view(2, 6, 1, 1).expand(shape).contiguous() for shape in shapes]
    ours, theirs = (results_and_gradients(each, inputs) for each in (compiled(function), function))
    assert_close(ours[0], theirs[0])
    assert_close(*([gradient.flatten(0, 1)[1:] for gradient in each[1]] for each in (ours, theirs)))


@pytest.mark.parametrize("name", ["conv2d", "transposed 2-D", "max pools", "bilinear", "group norm"])
def test_gradcheck_passes_in_float64(name):
    function, *shapes = CASES[name]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    with watching() as rows, torch._functorch.config.patch(donated_buffer=False):
        assert torch.autograd.gradcheck(compiled(function), inputs, fast_mode=True)
    assert rows and not left_to_pytorch(rows)
