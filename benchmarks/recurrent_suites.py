"""ONNX's recurrent layers, alone and in a text recogniser."""

import io
import warnings
from collections.abc import Iterator

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from .node_suites import beside_onnx_runtime
from .timing import Row
from .tracked.workloads import normal

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
# The operator, its directions, the steps, the batch, the input's features and the units.
LAYERS = [
    ("LSTM", 1, 1, 1, 128, 128),
    ("LSTM", 1, 500, 1, 40, 32),
    ("LSTM", 1, 100, 1, 256, 256),
    ("LSTM", 1, 50, 1, 512, 1024),
    ("LSTM", 2, 26, 1, 512, 256),
    ("LSTM", 2, 100, 8, 288, 48),
    ("LSTM", 2, 50, 64, 256, 256),
    ("GRU", 1, 100, 1, 256, 256),
    ("GRU", 2, 100, 16, 128, 128),
    ("GRU", 1, 50, 64, 512, 512),
    ("RNN", 1, 100, 1, 128, 256),
    ("RNN", 2, 100, 32, 128, 256),
]


def layer_model(kind: str, ways: int, shape: tuple[int, int, int], units: int) -> onnx.ModelProto:
    """Its GRU is PyTorch's, which resets after the product."""
    rng, rows = np.random.default_rng(0), _GATES[kind] * units
    shapes = {"w": (ways, rows, shape[2]), "r": (ways, rows, units), "b": (ways, 2 * rows)}
    weights = [
        numpy_helper.from_array(np.float32(rng.uniform(-1, 1, own) / units**0.5), name) for name, own in shapes.items()
    ]
    own = {"linear_before_reset": 1} if kind == "GRU" else {}
    direction = "bidirectional" if ways == 2 else "forward"
    node = helper.make_node(kind, ["x", *shapes], ["y"], hidden_size=units, direction=direction, **own)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, own) for name, own in (("x", shape), ("y", None)))
    graph = helper.make_graph([node], kind, [x], [y], weights)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


class _Recogniser(nn.Module):
    """A CRNN for lines that are 32 pixels high. It takes one step for every four columns."""

    def __init__(self) -> None:
        super().__init__()
        layers, inputs = [], 1
        for outputs, pool in (32, 2), (64, 2), (128, (2, 1)), (256, (2, 1)):
            layers, inputs = [*layers, nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(pool)], outputs
        self.features, self.letters = nn.Sequential(*layers), nn.Linear(512, 37)
        self.context = nn.LSTM(512, 256, num_layers=2, bidirectional=True)

    def forward(self, line: torch.Tensor) -> torch.Tensor:
        return self.letters(self.context(self.features(line).flatten(1, 2).permute(2, 0, 1))[0])


def crnn_model() -> onnx.ModelProto:
    torch.manual_seed(0)
    names = {"input_names": ["line"], "dynamic_axes": {"line": {0: "batch", 3: "width"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(_Recogniser().eval(), torch.zeros(1, 1, 32, 104), file := io.BytesIO(), dynamo=False, **names)
    return onnx.load_from_string(file.getvalue())


def recurrent_layers() -> Iterator[Row]:
    for kind, ways, steps, batch, features, units in LAYERS:
        case, shape = f"{'bi' * (ways - 1)}{kind} {units}, {steps}x{batch}x{features}", (steps, batch, features)
        yield beside_onnx_runtime(
            "recurrent layers", case, layer_model(kind, ways, shape, units), [normal(*shape)], 1e-4
        )


def crnn() -> Iterator[Row]:
    model = crnn_model()
    for steps in 26, 50, 100:
        yield beside_onnx_runtime("CRNN", f"{steps} steps", model, [normal(1, 1, 32, 4 * steps)], 1e-4)
