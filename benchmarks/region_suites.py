"""ONNX models with branches, or with shapes that depend on the data."""

from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any

import numpy as np
import onnx
import onnx.parser
import torch
from huggingface_hub import hf_hub_download
from torch import nn

import numbakernels as nk

from . import peers
from .models import exported, image_for
from .network_size_suites import Feed, in_passes
from .timing import Row, against

_PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_SUPPRESSION = """<ir_version: 9, opset_import: ["": 17]> tail (float[1, 84, N] raw) => (float[1, K, 4] found)
    <int64[2] parts = {4, 80}, int64[1] most = {100}, float[1] overlap = {0.45}, float[1] least = {%f}, int64 two = {2}>
    { sides, scores = Split<axis = 1>(raw, parts) boxes = Transpose<perm = [0, 2, 1]>(sides)
      picks = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap, least)
      places = Gather<axis = 1>(picks, two) found = Gather<axis = 1>(boxes, places) }"""


def _beside_onnx_runtime(
    work: str, model: str | bytes, use: Callable[[Callable[[Feed], Any]], np.ndarray], tolerance: float = 1e-3
) -> Row:
    """`use` is given a function from a feed to the list of outputs."""
    session, network = peers.onnx_runtime_session(model), nk.onnx.load(model)

    def ours(feed: Feed) -> tuple:
        return results if isinstance(results := network(**feed), tuple) else (results,)

    def theirs(feed: Feed) -> list:
        return session.run(None, feed)

    return against(work, "", lambda: use(ours), "ONNX Runtime", lambda: use(theirs), tolerance)


def _sentences() -> list[Feed]:
    """No length comes twice. The model's noise is off, so that the results can be compared."""
    rng, scales = np.random.default_rng(0), np.float32([0, 1, 0])
    return [
        {"input": rng.integers(3, 60, (1, count)), "input_lengths": np.array([count]), "scales": scales}
        for count in rng.permutation(range(40, 250))[:60]
    ]


def _voice_activity(run: Callable[[Feed], Any]) -> np.ndarray:
    """Fifty chunks of 32 ms, each of which needs the state of the one before."""
    state, rate, chances = np.zeros((2, 1, 128), np.float32), np.array(16000), []
    for chunk in np.random.default_rng(0).standard_normal((50, 1, 576), np.float32):
        chance, state = run({"input": chunk, "state": state, "sr": rate})
        chances.append(chance)
    return np.array(chances)


def _unit(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2), nn.BatchNorm2d(outputs), nn.SiLU())


class _Partial(nn.Module):
    """Half of the channels pass through residual pairs of layers, and every stage's result is kept."""

    def __init__(self, inputs: int, outputs: int, pairs: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = _unit(inputs, outputs, 1), _unit((2 + pairs) * half, outputs, 1)
        self.pairs = nn.ModuleList(nn.Sequential(_unit(half, half), _unit(half, half)) for _ in range(pairs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for pair in self.pairs:
            parts.append(parts[-1] + pair(parts[-1]))
        return self.last(torch.cat(parts, 1))


class _Detector(nn.Module):
    """It has the widths of YOLOv8n's backbone and heads, and a neck that only goes up."""

    def __init__(self) -> None:
        super().__init__()
        stages = [
            nn.Sequential(_unit(n // 2, n, 3, 2), _Partial(n, n, 1 + (n in (64, 128)))) for n in (32, 64, 128, 256)
        ]
        self.stem, self.stages = nn.Sequential(_unit(3, 16, 3, 2), stages[0]), nn.ModuleList(stages[1:])
        self.necks = nn.ModuleList(_Partial(3 * n, n) for n in (128, 64))
        heads = (nn.Sequential(_unit(n, 80), _unit(80, 80), nn.Conv2d(80, 84, 1)) for n in (256, 128, 64))
        self.heads = nn.ModuleList(heads)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        levels = [self.stem(x)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        merged = [levels[-1]]
        for neck, level in zip(self.necks, levels[-2:0:-1], strict=True):
            merged.append(neck(torch.cat([nn.functional.interpolate(merged[-1], scale_factor=2), level], 1)))
        return torch.cat([head(level).flatten(2) for head, level in zip(self.heads, merged, strict=True)], 2).sigmoid()


def _detector() -> tuple[onnx.ModelProto, Feed]:
    """Its weights are random, so the least score is set to let a thousand boxes through."""
    torch.manual_seed(0)
    torch.optim.swa_utils.update_bn([torch.randn(1, 3, 640, 640)], module := _Detector())
    image = image_for(body := exported(module, 640))
    with torch.no_grad():
        scores = module(torch.from_numpy(image))[0, 4:].ravel().topk(1020).values[980:]
    gap = int(scores.diff().argmin())  # the widest, so that rounding moves no score across the limit
    least = scores[gap : gap + 2].mean()
    tail = onnx.parser.parse_model(_SUPPRESSION % least)
    tail.ir_version, tail.opset_import[0].version = body.ir_version, body.opset_import[0].version
    return onnx.compose.merge_models(body, tail, [(body.graph.output[0].name, "raw")]), {"image": image}


def regions() -> Iterator[Row]:
    yield from in_passes("Piper", hf_hub_download(*_PIPER), _sentences(), 1e-3)
    silero = metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    yield _beside_onnx_runtime("Silero VAD", str(silero), _voice_activity)
    model, feed = _detector()
    # Boxes whose scores nearly tie may come in either order.
    yield _beside_onnx_runtime(
        "a YOLO with its suppression", model.SerializeToString(), lambda run: run(feed)[0].mean(1)
    )
