"""Whole ONNX models at batch 1, with channels first in and out."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

import numbakernels as nk

from . import peers
from .models import MODELS, PHOTOS, TRAINED, convnext, image_for, photo, trained
from .node_suites import beside_onnx_runtime
from .timing import Row, race
from .tracked.workloads import normal


def _race(name: str, model: onnx.ModelProto, images: list[np.ndarray]) -> Row:
    """The times are the means over the images."""
    stored, ours = model.SerializeToString(), nk.onnx.load(model)
    rivals = {"ONNX Runtime": peers.onnx_runtime, "OpenVINO": peers.openvino}
    each = [race({peer: call(stored, x) for peer, call in rivals.items()} | {"ours": partial(ours, x)}) for x in images]
    times = {who: statistics.mean(own[who] for own in each) for who in each[0]}
    peer, buffers = min(rivals, key=times.get), nk.explain(ours, images[0]).buffer_bytes
    ratios = ", ".join(f"{rival} {times[rival] / times['ours']:.2f}" for rival in rivals)
    return Row("networks", name, times["ours"], peer, times[peer], f"{ratios}; buffers {buffers / 1e6:.1f} MB")


def networks() -> Iterator[Row]:
    for name, build in MODELS.items():
        yield _race(name, model := build(), [image_for(model)])


def trained_networks() -> Iterator[Row]:
    for name in TRAINED:
        yield _race(name, trained(name), list(map(photo, PHOTOS)))


def normalised_networks() -> Iterator[Row]:
    """Models with layer norms, and in Whisper's case attention."""
    yield beside_onnx_runtime("ConvNeXt", "", model := convnext(), [image_for(model)])
    whisper = onnx.load(hf_hub_download("Xenova/whisper-tiny", "onnx/encoder_model.onnx"))
    sound = [normal(1, 80, 3000) / 3]
    yield beside_onnx_runtime("Whisper-tiny's encoder, with its attention maps", "", whisper, sound)
    del whisper.graph.output[1:]
    yield beside_onnx_runtime("Whisper-tiny's encoder", "", whisper, sound)
