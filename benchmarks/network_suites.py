"""Whole ONNX models at batch 1, with channels first in and out."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download

import numbakernels as nk

from . import peers
from .models import MODELS, PHOTOS, TRAINED, convnext, image_for, photo, trained
from .node_suites import beside_onnx_runtime
from .timing import ROUNDS, Row, race
from .tracked.workloads import normal

# Each prints the seconds from a path to a first result. Imports are left out.
_TIMED = "x = np.ones((1, 3, 224, 224), 'f4')\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"
_OURS = """
import sys, time, numpy as np, numbakernels as nk, numbakernels.onnx
""" + _TIMED.format("with nk.options(threads=int(sys.argv[2])): nk.onnx.load(sys.argv[1])(x)")
_THEIRS = """
import sys, time, numpy as np, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[2])
""" + _TIMED.format("s = onnxruntime.InferenceSession(sys.argv[1], options); s.run(None, {s.get_inputs()[0].name: x})")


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


def _seconds(script: str, path: Path) -> float:
    command = [sys.executable, "-c", script, path, str(torch.get_num_threads())]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def loading() -> Iterator[Row]:
    """In new processes. The first fills the compile cache."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(MODELS["ResNet-50"](), path := Path(folder, "model.onnx"))
        rounds = [(_seconds(_OURS, path), _seconds(_THEIRS, path)) for _ in range(1 + ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
    yield Row("loading", "loading ResNet-50", ours, "ONNX Runtime", theirs)
