"""The peers' calls. Each takes no arguments and returns NCHW values."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from .tracked.workloads import Layer, Pool

Call = Callable[[], Any]
NCHW_PEERS = ("PyTorch", "ONNX Runtime")


def _session(nodes: list, arrays: dict[str, np.ndarray], x: np.ndarray) -> Call:
    source = helper.make_tensor_value_info("v0", TensorProto.FLOAT, x.shape)
    result = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    constants = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "benchmark", [source], [result], constants)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    return onnx_runtime(model.SerializeToString(), x)


def onnx_runtime_session(model: bytes | str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnx_runtime(model: bytes | str, *inputs: np.ndarray) -> Call:
    session = onnx_runtime_session(model)
    feed = {info.name: array for info, array in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)[0]


def openvino(model: bytes, x: np.ndarray) -> Call:
    """Held to float32. `make bench` installs it, without its telemetry."""
    from openvino import Core

    core, threads = Core(), torch.get_num_threads()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True)[0]


def _channels_last(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).contiguous(memory_format=torch.channels_last)


def torch_conv(layer: Layer, x: np.ndarray, weight: np.ndarray) -> Call:
    return partial(torch.nn.functional.conv2d, torch.from_numpy(x), torch.from_numpy(weight), **layer.settings)


def convolutions(layer: Layer, x: np.ndarray, weight: np.ndarray) -> dict[str, Call]:
    pads, strides, dilations = [layer.pad_h, layer.pad_w], [layer.stride] * 2, [layer.dilation] * 2
    node = helper.make_node(
        "Conv", ["v0", "w"], ["y"], pads=pads * 2, strides=strides, dilations=dilations, group=layer.groups
    )
    image, taps, geometry = _channels_last(x), _channels_last(weight), (pads, strides, dilations, layer.groups)
    packed = torch.ops.mkldnn._reorder_convolution_weight(taps, *geometry, list(x.shape))
    return {
        "PyTorch": torch_conv(layer, x, weight),
        "ONNX Runtime": _session([node], {"w": weight}, x),
        "PyTorch channels-last": partial(torch.nn.functional.conv2d, image, taps, **layer.settings),
        "oneDNN prepacked": partial(
            torch.ops.mkldnn._convolution_pointwise, image, packed, None, *geometry, "none", [], ""
        ),
    }


def ncnn_conv(layer: Layer, x: np.ndarray, weight: np.ndarray) -> Call:
    """For one image, and a square, dense kernel."""
    net = ncnn.Net()
    net.opt.num_threads = torch.get_num_threads()
    for option in ("vulkan_compute", "fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    shape = f"-23330=4,3,{layer.w},{layer.h},{layer.c}"
    convolution = f"Convolution conv 1 1 x y 0={layer.k} 1={layer.kh} 4={layer.pad_h} 5=0 6={weight.size}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "param").write_text(f"7767517\n2 2\nInput x 0 1 x {shape}\n{convolution}\n")
        Path(folder, "bin").write_bytes(bytes(4) + weight.tobytes())
        net.load_param(str(Path(folder, "param")))
        net.load_model(str(Path(folder, "bin")))
    image = ncnn.Mat(x[0]).clone()

    def run() -> Any:
        with net.create_extractor() as extractor:
            extractor.input("x", image)
            return extractor.extract("y")[1]

    return run


def _window(size: int, stride: int, padding: int) -> dict[str, list[int]]:
    return {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [padding] * 4}


def pools(pool: Pool, x: np.ndarray) -> dict[str, Call]:
    function = getattr(torch.nn.functional, f"{pool.kind}_pool2d")
    kind, extra = ("MaxPool", {}) if pool.kind == "max" else ("AveragePool", {"count_include_pad": 1})
    window = pool.size, pool.stride, pool.pad
    return {
        "PyTorch": partial(function, torch.from_numpy(x), *window),
        "ONNX Runtime": _session([helper.make_node(kind, ["v0"], ["y"], **_window(*window), **extra)], {}, x),
        "PyTorch channels-last": partial(function, _channels_last(x), *window),
    }


def unfold(layer: Layer, x: np.ndarray) -> Call:
    return partial(torch.nn.functional.unfold, torch.from_numpy(x), (layer.kh, layer.kw), padding=layer.pad_h)
