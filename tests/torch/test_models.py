"""What a model meets in use: training on real data, weights that change, threads, forks, and what we do not take."""

import copy
import gc
import weakref

import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.autograd import forward_ad
from torch.utils.data import DataLoader, TensorDataset

import numbakernels as nk
from numbakernels._api.network import Network
from numbakernels._operations import options

from .support import Twins, assert_close, compiled, left_to_pytorch, results_and_gradients, watching


def classifier(classes=10):
    features = nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()
    return nn.Sequential(*features, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(288, classes))


@pytest.fixture
def images():
    return torch.randn(4, 1, 8, 8)


def accuracy_after_training(model):
    """The loader forks its workers anew in each epoch, after our kernels have run. The last batch is smaller."""
    digits = load_digits()
    images, labels = torch.tensor(digits.images[:, None] / 16).float(), torch.tensor(digits.target)
    training = TensorDataset(images[:1400], labels[:1400])
    optimiser = torch.optim.SGD(model.parameters(), 0.03, momentum=0.9)
    torch.manual_seed(0)
    for _ in range(4):
        for x, label in DataLoader(training, 64, shuffle=True, num_workers=2, timeout=120):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x), label).backward()
            optimiser.step()
    with torch.no_grad():
        return (model.eval()(images[1400:]).argmax(1) == labels[1400:]).float().mean().item()


def test_digits_are_learnt_as_well_as_in_eager_mode():
    twins = Twins(classifier())
    with watching() as rows:
        ours = accuracy_after_training(twins.compiled)
    assert ours > 0.9 and ours == pytest.approx(accuracy_after_training(twins.eager), abs=0.015)
    assert not [name for name in left_to_pytorch(rows) if "conv" in name]


CHANGES = {
    "in place": lambda model: model[3].weight[5, 7, 1, 1].add_(9),
    "through data": lambda model: model[3].weight.data[5, 7, 1, 1].add_(9),
    "a large weight through data": lambda model: model[7].weight.data[5, 7:20].add_(9),
    "the end of a large weight": lambda model: model[7].weight.data[-1, -32:].add_(9),
    "a shuffle through data": lambda model: model[7].weight.data[3].copy_(model[7].weight[3].flip(0)),
    "new data": lambda model: setattr(model[3].weight, "data", model[3].weight.flip(0)),
    "new parameter": lambda model: setattr(model[3], "weight", nn.Parameter(model[3].weight.flip(0))),
    "a state dict": lambda model: model.load_state_dict({name: 2 * each for name, each in model.state_dict().items()}),
    "statistics": lambda model: (model.train(), nn.Sequential(*model)(torch.ones(2, 1, 8, 8)), model.eval()),
}


@pytest.mark.parametrize("change", CHANGES)
@torch.no_grad()
def test_weights_are_never_stale(change, images):
    twins = Twins(classifier(classes=100).eval())
    twins.check_step(images)
    twins.both(CHANGES[change])
    for _ in range(10):  # by then they are packed again
        twins.check_step(images)


@torch.no_grad()
def test_weights_are_packed_once_for_each_model_and_freed_with_it(images, monkeypatch):
    networks, call = [], Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda self, *x: networks.append((id(self), len(x))) or call(self, *x))
    first, second = Twins(classifier().eval()), Twins(classifier().eval())
    for twins in [first, second] * 3:
        twins.check_step(images)
    assert len(set(networks)) == 2 and {inputs for _, inputs in networks} == {1}
    weight = weakref.ref(second.copy[0].weight)
    del second, twins
    gc.collect()
    assert weight() is None


def test_inference_mode_follows_weights_that_have_no_version(images):
    with torch.inference_mode():
        twins = Twins(classifier().eval())
        twins.check_step(images)
        twins.both(CHANGES["in place"])
        twins.check_step(images)


def test_a_saved_result_survives_later_calls(images):
    twins = Twins(classifier())
    for model in twins.eager, twins.compiled:
        (model(images) * model(images.flip(0))).sum().backward()
    assert_close(*([each.grad for each in model.parameters()] for model in (twins.copy, twins.eager)))


def test_pytorchs_thread_count_is_heeded(images, monkeypatch):
    counts, call, before = [], Network.__call__, torch.get_num_threads()
    monkeypatch.setattr(Network, "__call__", lambda *all: counts.append(options.current.get().threads) or call(*all))
    twins = Twins(classifier())
    try:
        for count in 1, 3:
            torch.set_num_threads(count)
            twins.check_step(images.repeat(64, 1, 1, 1))
            assert set(counts) == {count} and torch.get_num_threads() == count
            counts.clear()
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("kind", ["bfloat16", "autocast", "empty batch", "meta"])
def test_what_we_do_not_take_stays_in_pytorch(kind, images):
    model = classifier()[:6].to({"bfloat16": torch.bfloat16, "meta": "meta"}.get(kind, "cpu")).eval()
    x = images[: 0 if kind == "empty batch" else None].to(model[0].weight)
    with torch.autocast("cpu", enabled=kind == "autocast"):
        torch.testing.assert_close(compiled(copy.deepcopy(model))(x), model(x))


class Masked(nn.Linear):
    def __init__(self):
        super().__init__(8, 256)
        self.register_buffer("mask", torch.full((256, 256), -torch.inf).triu(1))

    def forward(self, x):
        return (super().forward(x) + self.mask * 0.5).softmax(-1)


@torch.no_grad()
def test_an_infinity_hides_no_change():
    twins, x = Twins(Masked()), torch.randn(256, 8)
    twins.check_step(x)
    twins.both(lambda model: model.mask.data[:, 1].fill_(-torch.inf))
    twins.check_step(x)


@torch.no_grad()
def test_inputs_and_weights_can_still_be_resized(images):
    compiled(model := classifier(100).eval())(images)
    assert images.resize_(1000).shape == (1000,) and model[7].weight.untyped_storage().resize_(0).size() == 0


def test_an_instance_norm_has_pytorchs_strides():
    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)

    def function(x):
        return nn.functional.instance_norm(x).view(2, -1)

    assert_close(compiled(function)(x), function(x))


@pytest.mark.parametrize(("mode", "factor"), [("nearest", 2.1), ("bilinear", 1.1)])
def test_a_factor_that_pytorch_rounds_away_gives_its_result(mode, factor):
    def function(x):
        return nn.functional.interpolate(x, scale_factor=factor, mode=mode)

    x = torch.randn(2, 8, 7, 7)
    for inputs in [x], [x.contiguous(memory_format=torch.channels_last)]:
        assert_close(results_and_gradients(compiled(function), inputs), results_and_gradients(function, inputs))


def test_a_result_can_be_resized(images):
    with torch.no_grad():
        expected = (model := classifier().eval())(images)
        assert_close(compiled(model)(images).resize_(99, *expected.shape)[0], expected)


def doubled(x):
    return nn.functional.interpolate(x, scale_factor=2, mode="bilinear")


def tangent(x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(doubled(forward_ad.make_dual(x, x + 1))).tangent


@pytest.mark.parametrize("function", [tangent, torch.func.grad(lambda x: doubled(x).square().sum())])
def test_a_resize_has_other_derivatives_too(function, images):
    assert_close(compiled(function)(images), function(images))


def test_explain_takes_any_number_of_modules_and_no_function(images):
    with torch._dynamo.config.patch(recompile_limit=1):
        assert all(nk.torch.explain(classifier()[:depth], images).rows for depth in (1, 2, 3))
    with pytest.raises(TypeError, match="Module"):
        nk.torch.explain(doubled, images)


def test_explain_says_who_runs_what_and_changes_nothing(images):
    model = nn.Sequential(classifier(), nn.Dropout(), nn.Softplus())
    state, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    report = nk.torch.explain(model, images)
    assert ("backward", "convolution_backward", None) in report.rows
    assert ("forward", "softplus", "we lack the operator") in report.rows
    assert "PyTorch: we lack the operator" in repr(report) and "<table" in report._repr_html_()
    torch.testing.assert_close((model.state_dict(), torch.get_rng_state()), (state, random_state), rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in model.parameters())
