"""Whole models beside ONNX Runtime. They need the extra `peers`."""

import numpy as np
import onnx
import pytest

import numbakernels as nk
from examples import resnet

from ..checks.example_weights import weights_of
from ..support import assert_close

onnxruntime, torch = map(pytest.importorskip, ("onnxruntime", "torch"))
models = pytest.importorskip("benchmarks.models")
pytestmark = pytest.mark.slow
CATS = range(281, 286)  # among ImageNet's classes


def check_beside_onnx_runtime(proto, *images):
    model, session = nk.onnx.load(proto), onnxruntime.InferenceSession(proto.SerializeToString())
    for x in images:
        results = model(x)
        expected = session.run(None, {session.get_inputs()[0].name: x})
        for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
            assert_close(result, wanted, bound=1e-4)
        assert not any(row.in_numpy for row in nk.explain(model, x).rows)
    return model


@pytest.mark.parametrize("name", models.MODELS)
def test_the_benchmarks_models(name):
    proto = models.MODELS[name]()
    x = models.image_for(proto)
    for softmax in [node for node in proto.graph.node if node.op_type == "Softmax"]:  # it could hide an error
        proto.graph.output.append(onnx.helper.make_tensor_value_info(softmax.input[0], onnx.TensorProto.FLOAT, None))
    model = check_beside_onnx_runtime(proto, x)
    assert name != "ResNet-50" or nk.explain(model, x).buffer_bytes < 20e6


def place_in_timm(name):
    """Sorts the names of its parameters as the benchmark's ResNet has them."""
    *module, parameter = name.split(".")
    order = ["conv1", "bn1", "conv2", "bn2", "conv3", "bn3", "downsample", "layer1", "layer2", "layer3", "layer4", "fc"]
    kinds = ["weight", "bias", "running_mean", "running_var", "num_batches_tracked"]
    return [int(part) if part.isdigit() else order.index(part) for part in module], kinds.index(parameter)


def trained(name, counts):
    weights, module = weights_of(name), models.resnet(counts, bottleneck=name == "resnet50")
    tensors = [torch.from_numpy(weights[each]) for each in sorted(weights, key=place_in_timm)]
    module.load_state_dict(dict(zip(module.state_dict(), tensors, strict=True)))
    return module


def cat_photo():
    return resnet.read_photo(resnet.default_photo()).transpose(2, 0, 1)[None].copy()


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(("name", "counts"), [("resnet18", (2, 2, 2, 2)), ("resnet50", (3, 4, 6, 3))])
def test_trained_resnets_from_both_exporters(name, counts, dynamo):
    cat, proto = cat_photo(), models.exported(trained(name, counts), dynamo=dynamo, dynamic=True)
    model = check_beside_onnx_runtime(proto, cat, np.concatenate([cat, cat[..., ::-1], -cat]))
    assert model(cat).argmax() in CATS


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_quantized_resnet_names_the_cat(dynamo):
    cat, floats = cat_photo(), models.exported(trained("resnet18", (2, 2, 2, 2)), dynamo=dynamo)
    proto = models.quantized(floats, [cat[..., ::-1].copy(), -cat])
    model, session = nk.onnx.load(proto), onnxruntime.InferenceSession(proto.SerializeToString())
    assert model(cat).argmax() in CATS
    assert_close(model(cat), session.run(None, {"image": cat})[0], bound=0.05)
    assert sum(row.kernel == "direct_int8" for row in nk.explain(model, cat).rows) == 21


class Attending(torch.nn.Module):
    """A diffusion model's block: a group norm, and attention among the pixels."""

    def __init__(self, is_masked):
        super().__init__()
        self.features = torch.nn.Sequential(torch.nn.Conv2d(3, 48, 3), torch.nn.GroupNorm(4, 48), torch.nn.SiLU())
        self.norm, self.mask = torch.nn.LayerNorm(48), torch.rand(196, 196) > 0.3 if is_masked else None

    def forward(self, x):
        heads = self.norm(self.features(x).flatten(2).transpose(1, 2)).unflatten(2, (3, 16)).transpose(1, 2)
        return torch.nn.functional.scaled_dot_product_attention(heads, heads, heads, self.mask)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("is_masked", [False, True])
def test_attention_and_norms_from_both_exporters(is_masked, dynamo):
    x = np.random.default_rng(0).standard_normal((3, 3, 16, 16), np.float32)
    model = check_beside_onnx_runtime(models.exported(Attending(is_masked), 16, dynamo, dynamic=True), x, x[:2])
    labels = [row.label for row in nk.explain(model, x).rows]
    assert (labels.count("attention"), labels.count("covariance")) == (1, 2)
