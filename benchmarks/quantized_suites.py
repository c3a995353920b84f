"""8-bit layers beside our own float32, and quantised models beside the peers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from huggingface_hub import hf_hub_download

import numbakernels as nk

from . import peers
from .models import MODELS, image_for, quantized
from .timing import Row, against, race, times_of
from .tracked.workloads import LAYERS, LAYOUTS


def quantized_layers() -> Iterator[Row]:
    """Both plans have a bias and a ReLU, and the quantised one takes and gives bytes."""
    for layer in LAYERS.values():
        if layer.group not in ("pointwise", "general", "depthwise", "3x3"):
            continue
        for layout in LAYOUTS:
            plan, x = layer.quantized(layout)
            weight = plan.weight * np.float32(plan.weight_scale)
            floats = nk.ConvPlan(weight, np.zeros(layer.k, "f4"), layout=layout, activation="relu", **layer.settings)
            calls = {"ours": partial(plan, x), "float32": partial(floats, nk.quantized.dequantize(x, plan.input))}
            if np.abs(calls["ours"]() - nk.quantized.quantize(calls["float32"](), plan.output).astype(int)).max() > 1:
                raise AssertionError(f"{layer.label} disagrees with float32")
            times = times_of(calls)
            yield Row(f"8-bit {layer.group}, {layout}", layer.name, times["ours"], "our float32", times["float32"])


def quantized_networks() -> Iterator[Row]:
    """Rounding that goes another way in one layer moves the later ones, so results agree only roughly."""
    for name in ("ResNet-18", "ResNet-50", "MobileNetV2"):
        x = image_for(model := MODELS[name]())
        stored = quantized(model, [x]).SerializeToString()
        rivals = {"ONNX Runtime": peers.onnx_runtime(stored, x), "OpenVINO": peers.openvino(stored, x)}
        times = race({"ours": partial(nk.onnx.load(stored), x)} | rivals, tolerance=0.15)
        peer = min(rivals, key=times.get)
        ratios = ", ".join(f"{rival} {times[rival] / times['ours']:.2f}" for rival in rivals)
        yield Row(f"8-bit {name}", name, times["ours"], peer, times[peer], ratios)


def dynamic_quantization() -> Iterator[Row]:
    """MiniLM as published, whose layers quantise their inputs in each call."""
    path, rng = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), np.random.default_rng(0)
    network, session = nk.onnx.load(path), peers.onnx_runtime_session(path)
    for shape in (1, 8), (1, 32), (1, 128), (1, 384), (8, 64):
        ids = rng.integers(1000, 9000, shape)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        ours, theirs = partial(network, **feed), partial(session.run, None, feed)
        yield against("8-bit MiniLM", "{} x {} tokens".format(*shape), ours, "ONNX Runtime", theirs, tolerance=0.15)
