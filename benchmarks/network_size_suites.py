"""Networks on inputs whose sizes vary, on floats that vary, on large images, and with many nodes."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download

import numbakernels as nk

from . import peers
from .timing import ROUNDS, Row, times_of, wait_until_idle
from .tracked.networks import dncnn
from .tracked.workloads import normal

Feed = dict[str, np.ndarray]


def _seconds(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - start


def _ocr_model(name: str) -> str:
    return str(metadata.distribution("rapidocr-onnxruntime").locate_file(f"rapidocr_onnxruntime/models/{name}"))


def in_passes(name: str, path: str, feeds: list[Feed], tolerance: float = 1e-4) -> Iterator[Row]:
    """We run each input twice, and the second time is that of a repeated shape. The first pass meets the classes."""
    session = peers.onnx_runtime_session(path)
    expected = session.run(None, feeds[0])[0]
    np.testing.assert_allclose(
        nk.onnx.load(path)(**feeds[0]), expected, rtol=0, atol=tolerance * max(abs(expected).max(), 1)
    )
    network, passes = nk.onnx.load(path), []
    for number in range(1 + ROUNDS):
        own = feeds[number :: 1 + ROUNDS]
        wait_until_idle()
        new, repeated = np.mean([(_seconds(network, **feed), _seconds(network, **feed)) for feed in own], 0)
        wait_until_idle()
        passes.append((new, repeated, np.mean([_seconds(session.run, None, feed) for feed in own])))
    yield Row(f"{name}, first pass", "", passes[0][0], "ONNX Runtime", passes[0][2])
    new, repeated, theirs = np.median(passes[1:], 0)
    yield Row(name, "", new, "ONNX Runtime", theirs)
    yield Row(f"{name}, new shapes", "", new, "a repeated shape", repeated)


def varying_networks() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    pixels = rng.random(3 * 1024 * 1024, np.float32)

    def image(rows: int, columns: int) -> Feed:
        return {"x": pixels[: 3 * rows * columns].reshape(1, 3, rows, columns)}

    def sentence(tokens: int) -> Feed:
        ids = rng.integers(1000, 9000, (1, tokens))
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    lines = [image(48, width) for width in rng.permutation(range(100, 700))]
    yield from in_passes("text recogniser", _ocr_model("ch_PP-OCRv4_rec_infer.onnx"), lines)
    photos = [image(32 * (17 + i // 16), 32 * (17 + i % 16)) for i in rng.permutation(256)[:90]]
    yield from in_passes("text detector", _ocr_model("ch_PP-OCRv4_det_infer.onnx"), photos)
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    yield from in_passes("MiniLM", path, list(map(sentence, rng.integers(5, 101, 600))))
    yield from in_passes("MiniLM, no length twice", path, list(map(sentence, rng.permutation(range(5, 101)))))


def ocr_pages() -> Iterator[Row]:
    """Each run is a new process. The first fills the compile cache."""

    def run(engine: str) -> tuple[float, str]:
        command = [sys.executable, "-m", "benchmarks.ocr", engine, str(torch.get_num_threads())]
        seconds, text = subprocess.run(command, capture_output=True, check=True, text=True).stdout.split("\n", 1)
        return float(seconds), text

    run("numbakernels")
    rounds = [(run("numbakernels"), run("onnxruntime")) for _ in range(3)]
    if any(ours[1] != theirs[1] for ours, theirs in rounds):
        raise AssertionError("the two engines read different texts")
    ours, theirs = (statistics.median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
    yield Row("RapidOCR on twenty pages", "", ours, "ONNX Runtime", theirs)


def varying_floats() -> Iterator[Row]:
    """The fixed float is written into the function, so it is folded into the weights."""
    x, plan, rng = normal(1, 32, 56, 56), nk.ConvPlan(normal(32, 32, 3, 3), padding=1), np.random.default_rng(0)
    varying, fixed, floats = (
        nk.compile(lambda x, f: plan(x) * f),
        nk.compile(lambda x: plan(x) * 0.3),
        iter(rng.random(10**6).tolist()),
    )
    np.testing.assert_allclose(varying(x, 0.3), fixed(x), atol=1e-3)
    times = times_of(
        {"new": lambda: varying(x, next(floats)), "same": partial(varying, x, 0.3), "fixed": partial(fixed, x)}
    )
    yield Row("a float that changes", "", times["new"], "the same argument", times["same"])
    yield Row("a float that changes, beside a constant", "", times["new"], "a constant", times["fixed"])


def large_images() -> Iterator[Row]:
    """The times are for each million pixels. The memory is the peak beyond the input and the result."""
    network, images = nk.compile(dncnn), {side: normal(1, 1, side, side) for side in (192, 2048)}
    np.testing.assert_allclose(
        network(images[2048])[..., :170, :170], network(images[2048][..., :192, :192])[..., :170, :170], atol=1e-3
    )
    times = times_of({side: partial(network, x) for side, x in images.items()})
    x = normal(1, 1, 4096, 4096)
    tracemalloc.start()
    peak = -nk.compile(dncnn)(x).nbytes + tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Row("DnCNN on 2048x2048, for each pixel", "", times[2048] / 2.048**2, "192x192", times[192] / 0.192**2)
    yield Row("DnCNN on 4096x4096, memory", "GB, shown as seconds", peak / 1e9, "400 MB", 0.4)


def deep_graphs() -> Iterator[Row]:
    """The time to the first result, for each thousand nodes."""
    weight, x = normal(16, 16, 3, 3) / 16, normal(1, 16, 8, 8)

    def function(nodes: int, x: Any) -> Any:
        for _ in range(nodes // 4):
            x = np.tanh(x + nk.conv2d(nk.avg_pool2d(x, 3, 1, 1), weight, padding=1))
        return x

    def seconds(nodes: int) -> float:
        return _seconds(nk.compile(partial(function, nodes)), x) / nodes * 1000

    seconds(8)
    few, many = np.median([(seconds(1000), seconds(10_000)) for _ in range(3)], 0)
    yield Row("a first result of 10,000 nodes", "", many, "1,000 nodes", few)
