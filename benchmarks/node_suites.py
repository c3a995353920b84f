"""ONNX models of a single node, beside ONNX Runtime."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import numbakernels as nk

from . import peers
from .timing import Row, against

Case = tuple[str, onnx.ModelProto, list[np.ndarray]]


def node(kind: str, label: str, *operands: Any, fed: int = 1, outputs: int = 1, **attributes: Any) -> Case:
    """The first `fed` operands are the model's inputs, and the others its constants."""
    names = ["" if each is None else f"x{i}" for i, each in enumerate(operands)]
    arrays, results = list(zip(names, map(np.asarray, operands), strict=True)), [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(kind, names, results, **attributes)],
        kind,
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in arrays[:fed]],
        list(map(helper.make_empty_tensor_value_info, results)),
        [numpy_helper.from_array(array, name) for name, array in arrays[fed:] if name],
    )
    opset = 20 if kind == "RoiAlign" else 23  # ONNX Runtime has no later RoiAlign
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    return f"{kind} {'x'.join(map(str, operands[0].shape))} {label}", model, list(operands[:fed])


def beside_onnx_runtime(
    work: str, case: str, model: onnx.ModelProto, inputs: list[np.ndarray], tolerance: float = 1e-3
) -> Row:
    theirs = peers.onnx_runtime(model.SerializeToString(), *inputs)
    return against(work, case, partial(nk.onnx.load(model), *inputs), "ONNX Runtime", theirs, tolerance)


def _cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    def random_bytes(*shape: int) -> np.ndarray:
        return rng.integers(0, 128, shape, np.uint8)  # without VNNI, ONNX Runtime would saturate on larger ones

    for shape, count in ((1, 672_000), 300), ((1, 8400), 300), ((1, 8400, 80), 1), ((64, 1000), 5):
        yield node("TopK", f"k={count}", normal(*shape), [count], outputs=2)
    pixels = np.stack(np.unravel_index(rng.permutation(64 * 96 * 96)[:50_000], (64, 96, 96)), -1)
    rows = rng.permutation(8400)[:1000, None]
    yield node("GatherND", "50,000 cells", normal(64, 96, 96), pixels, fed=2)
    yield node("GatherND", "1,000 rows", normal(8400, 84), rows, fed=2)
    yield node("ScatterND", "50,000 cells", normal(64, 96, 96), pixels, normal(50_000), fed=3)
    yield node("ScatterND", "1,000 rows", normal(8400, 84), rows, normal(1000, 84), fed=3)
    for shape in (1, 320, 64, 64), (2, 32, 32, 32, 32), (8, 256, 14, 14):
        yield node("GroupNormalization", "", normal(*shape), normal(shape[1]), normal(shape[1]), num_groups=32)
    yield node("InstanceNormalization", "", normal(1, 64, 128, 128), normal(64), normal(64))
    for shape in (1, 3136, 96), (1, 1500, 384):
        yield node("LayerNormalization", "", normal(*shape), normal(shape[2]), normal(shape[2]))
    for shape in (1, 6, 1500, 64), (64, 3, 49, 32):
        yield node("Attention", "", normal(*shape), normal(*shape), normal(*shape), fed=3)
    yield node("MatMul", "by a fed batch", normal(12, 128, 32), normal(12, 32, 128), fed=2)
    yield node("DynamicQuantizeLinear", "", normal(1, 384, 1536), outputs=3)
    points = np.uint8(60), np.uint8(64)
    yield node("MatMulInteger", "by a constant", random_bytes(384, 384), random_bytes(384, 1536), *points)
    yield node("MatMulInteger", "both fed", random_bytes(384, 384), random_bytes(384, 1536), *points, fed=2)
    yield node("MatMulInteger", "by a fed batch", random_bytes(12, 128, 32), random_bytes(12, 32, 128), *points, fed=2)
    yield node("Where", "", normal(64, 96, 96) > 0, normal(64, 96, 96), normal(64, 96, 96), fed=3)


def other_nodes() -> Iterator[Row]:
    for case in _cases():
        yield beside_onnx_runtime("other nodes", *case)
