"""ONNX models, mostly with random weights: some that the onnx package ships, and others exported from PyTorch."""

import io
import math
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from importlib import resources
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from onnxruntime import quantization
from safetensors.torch import load_file
from skimage import data, transform
from torch import nn

# Of each stage: the expansion, channels, blocks, stride and kernel.
_MOBILENET_V2 = [
    (1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 32, 3, 2, 3), (6, 64, 4, 2, 3), (6, 96, 3, 1, 3), (6, 160, 3, 2, 3),
    (6, 320, 1, 1, 3),
]  # fmt: skip
_EFFICIENTNET_B0 = [
    (1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3), (6, 112, 3, 1, 5), (6, 192, 4, 2, 5),
    (6, 320, 1, 1, 3),
]  # fmt: skip
TRAINED = {
    "trained ResNet-18": ("timm/resnet18.a1_in1k", (2, 2, 2, 2), False),
    "trained ResNet-50": ("timm/resnet50.a1_in1k", (3, 4, 6, 3), True),
}
PHOTOS = "astronaut", "chelsea", "coffee"


def _random(rng: np.random.Generator, shape: list[int], consumer: onnx.NodeProto, position: int) -> np.ndarray:
    """They keep the activations near 1, so that a last softmax neither saturates nor levels out."""
    if len(shape) > 1 and math.prod(shape[1:]) > 1:
        return rng.standard_normal(shape, np.float32) / np.float32(math.prod(shape[1:]) ** 0.5)
    is_factor = (consumer.op_type, position) in (("BatchNormalization", 1), ("BatchNormalization", 4))
    return rng.uniform(*((0.8, 1.2) if is_factor or consumer.op_type == "Mul" else (-0.1, 0.1)), shape).astype("f4")


def shipped(name: str) -> onnx.ModelProto:
    """Their weights are ConstantOfShape nodes, which become initializers."""
    model = onnx.load_from_string((resources.files(onnx) / f"backend/test/data/light/light_{name}.onnx").read_bytes())
    graph, rng = model.graph, np.random.default_rng(0)
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    consumers = {name: (node, position) for node in graph.node for position, name in enumerate(node.input)}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        consumer = consumers[node.output[0]]
        if consumer[0].op_type in ("Unsqueeze", "Reshape"):
            consumer = consumers[consumer[0].output[0]]
        shape = numpy_helper.to_array(tensors.pop(node.input[0])).tolist()
        tensors[node.output[0]] = numpy_helper.from_array(_random(rng, shape, *consumer), node.output[0])
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    image = [info for info in graph.input if info.name not in {tensor.name for tensor in graph.initializer}]
    filled = onnx.helper.make_graph(nodes, name, image, graph.output, tensors.values())
    return onnx.helper.make_model(filled, ir_version=7, opset_imports=model.opset_import)


def _layer(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


def _classifier(channels: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)]


class _Joined(nn.Module):
    def __init__(self, join: Callable[..., torch.Tensor], body: list[nn.Module], *shortcut: nn.Module) -> None:
        super().__init__()
        self.join, self.body, self.shortcut = join, nn.Sequential(*body), nn.Sequential(*shortcut)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.join(self.body(x), self.shortcut(x))


def resnet(counts: tuple[int, ...], bottleneck: bool, small_images: bool = False) -> nn.Sequential:
    """Its parameters come in the order of timm's. The stem for `small_images` keeps their size, as on CIFAR."""
    stem = [*_layer(3, 64, 3), nn.ReLU()] if small_images else [*_layer(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    layers, inputs = stem, 64
    for stage, block in [(stage, block) for stage, count in enumerate(counts) for block in range(count)]:
        width, stride = 64 << stage, 2 if stage and not block else 1
        outputs, body = width, [*_layer(inputs, width, 3, stride), nn.ReLU(), *_layer(width, width, 3)]
        if bottleneck:
            outputs = 4 * width
            body = [*_layer(inputs, width, 1), nn.ReLU(), *_layer(width, width, 3, stride), nn.ReLU()]
            body += _layer(width, outputs, 1)
        shortcut = _layer(inputs, outputs, 1, stride) if inputs != outputs else []
        layers, inputs = [*layers, _Joined(torch.add, body, *shortcut), nn.ReLU()], outputs
    return nn.Sequential(*layers, *_classifier(inputs))


def _excitation(channels: int, squeezed: int) -> nn.Module:
    gate = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, squeezed, 1), nn.SiLU(), nn.Conv2d(squeezed, channels, 1)]
    return _Joined(torch.mul, [*gate, nn.Sigmoid()])


def _inverted_residuals(stages: list[tuple[int, ...]], activation: type[nn.Module], excites: bool) -> nn.Sequential:
    layers, inputs = [*_layer(3, 32, 3, 2), activation()], 32
    for expansion, outputs, count, first_stride, size in stages:
        for block in range(count):
            wide = expansion * inputs
            body = [*_layer(inputs, wide, 1), activation()] if expansion > 1 else []
            body += [*_layer(wide, wide, size, 1 if block else first_stride, wide), activation()]
            body += [_excitation(wide, inputs // 4)] * excites + _layer(wide, outputs, 1)
            layers, inputs = layers + ([_Joined(torch.add, body)] if block else body), outputs
    return nn.Sequential(*layers, *_layer(inputs, 1280, 1), activation(), *_classifier(1280))


def mobilenet() -> nn.Sequential:
    return _inverted_residuals(_MOBILENET_V2, nn.ReLU6, excites=False)


def _double_layer(inputs: int, outputs: int) -> list[nn.Module]:
    return [*_layer(inputs, outputs, 3), nn.LeakyReLU(), *_layer(outputs, outputs, 3), nn.LeakyReLU()]


def unet(colours: int = 3) -> nn.Sequential:
    inner = _double_layer(128, 256)
    for inputs, channels in ((64, 128), (32, 64), (colours, 32)):
        lower = [nn.MaxPool2d(2), *inner, nn.ConvTranspose2d(2 * channels, channels, 2, 2)]
        skip = _Joined(lambda up, across: torch.cat([across, up], 1), lower)
        inner = [*_double_layer(inputs, channels), skip, *_double_layer(2 * channels, channels)]
    return nn.Sequential(*inner, nn.Conv2d(32, 2, 1))


class _OverChannels(nn.Sequential):
    """Its layers see the channels as the last axis."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _LayerScale(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.factors = nn.Parameter(torch.rand(channels))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.factors


def convnext() -> onnx.ModelProto:
    """ConvNeXt-T, with random weights."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 96, 4, 4), _OverChannels(nn.LayerNorm(96))]
    for width, count in (96, 3), (192, 3), (384, 9), (768, 3):
        layers += [_OverChannels(nn.LayerNorm(width // 2)), nn.Conv2d(width // 2, width, 2, 2)] * (width > 96)
        for _ in range(count):
            dense = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width), _LayerScale(width)
            body = [nn.Conv2d(width, width, 7, padding=3, groups=width), _OverChannels(nn.LayerNorm(width), *dense)]
            layers.append(_Joined(torch.add, body))
    pool, flatten, linear = _classifier(768)
    return exported(nn.Sequential(*layers, pool, flatten, nn.LayerNorm(768), linear))


def exported(module: nn.Module, side: int = 224, dynamo: bool = False, dynamic: bool = False) -> onnx.ModelProto:
    image, names = (torch.zeros(1 + dynamic, 3, side, side),), {"input_names": ["image"]}
    with warnings.catch_warnings(action="ignore"):
        if dynamo:
            shapes = ({0: torch.export.Dim("batch")},) if dynamic else None
            return torch.onnx.export(module.eval(), image, dynamic_shapes=shapes, verbose=False, **names).model_proto
        axes = {"image": {0: "batch"}} if dynamic else None
        torch.onnx.export(module.eval(), image, file := io.BytesIO(), dynamo=False, dynamic_axes=axes, **names)
    return onnx.load_from_string(file.getvalue())


def _from_pytorch(build: Callable[[], nn.Module], side: int = 224) -> onnx.ModelProto:
    """One pass sets the statistics of its batch norms, without which the signal would die out."""
    torch.manual_seed(0)
    module = build()
    torch.optim.swa_utils.update_bn([torch.randn(2, 3, side, side)], module)
    return exported(module, side)


MODELS: dict[str, Callable[[], onnx.ModelProto]] = {
    "U-Net": partial(_from_pytorch, unet, 256),
    "VGG-19": partial(shipped, "vgg19"),
    "ResNet-18": partial(_from_pytorch, partial(resnet, (2, 2, 2, 2), bottleneck=False)),
    "Inception v2": partial(shipped, "inception_v2"),
    "ResNet-50": partial(shipped, "resnet50"),
    "DenseNet-121": partial(shipped, "densenet121"),
    "SqueezeNet": partial(shipped, "squeezenet"),
    "MobileNetV2": partial(_from_pytorch, mobilenet),
    "EfficientNet-B0": partial(_from_pytorch, partial(_inverted_residuals, _EFFICIENTNET_B0, nn.SiLU, excites=True)),
    "ShuffleNet": partial(shipped, "shufflenet"),
}


def trained(name: str) -> onnx.ModelProto:
    """A ResNet with timm's weights, named as in `TRAINED`."""
    repository, counts, bottleneck = TRAINED[name]
    module, weights = resnet(counts, bottleneck), load_file(hf_hub_download(repository, "model.safetensors"))
    layers = ["conv1", "bn1"]
    for stage, count in enumerate(counts, 1):
        for block in range(count):
            parts = "conv1", "bn1", "conv2", "bn2", "conv3", "bn3", "downsample.0", "downsample.1"
            layers += [f"layer{stage}.{block}.{part}" for part in parts]
    stored = [layer for layer in (*layers, "fc") if f"{layer}.weight" in weights]
    for layer, own in zip(stored, [each for each in module.modules() if hasattr(each, "weight")], strict=True):
        own.load_state_dict({key: weights[f"{layer}.{key}"] for key in own.state_dict()})
    return exported(module)


def photo(name: str) -> np.ndarray:
    """One of scikit-image's, as timm's models want it."""
    pixels = transform.resize(getattr(data, name)(), (224, 224))
    return np.float32((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None].copy()


def quantized(model: onnx.ModelProto, images: list[np.ndarray]) -> onnx.ModelProto:
    """By ONNX Runtime's tool, calibrated on these images.

    Its weights get 7 bits, since without VNNI the peers' sums of two products would else saturate.
    """
    feeds = iter([{model.graph.input[0].name: image} for image in images])
    reader = SimpleNamespace(get_next=partial(next, feeds, None))
    opset = max(each.version for each in model.opset_import)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(onnx.version_converter.convert_version(model, max(opset, 13)), path)
        quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
        settings = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(path, path, reader, quantization.QuantFormat.QDQ, **settings)
        return onnx.load(path)


def image_for(model: onnx.ModelProto) -> np.ndarray:
    shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim]
    return np.random.default_rng(0).standard_normal(shape, np.float32)
