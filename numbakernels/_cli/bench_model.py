"""The command `bench MODEL.onnx`: it times the model on random inputs, beside ONNX Runtime if that is installed."""

import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .._api.inspection import info
from .._operations.image import check_size
from .._runtime.decision import text_table
from .._runtime.program import Result

_ROUNDS, _TURN_SECONDS, _SLOWEST_STEPS = 5, 0.2, 10
_REST_SECONDS = 0.2  # for the other library's threads to stop spinning


def _sizes(given: list[str], tensors: list[Any]) -> dict[str, int]:
    names = sorted({axis for tensor in tensors for axis in tensor.shape or () if isinstance(axis, str)})
    pairs = [text.rpartition("=")[::2] for text in given]
    if any(name not in names or not size.isdecimal() for name, size in pairs):
        raise ValueError(f"--size must be AXIS=N, for one of the model's named axes {names}, got {' '.join(given)}.")
    return {name: int(size) for name, size in pairs}


def _made_up(tensor: Any, sizes: dict[str, int]) -> np.ndarray:
    """An input for the model. Floats are random, and integers are 0, which is valid as an index."""
    if tensor.shape is None or tensor.dtype is None:
        raise ValueError(f'the model declares no shape or no dtype for its input "{tensor.name}".')
    shape = tuple(axis if isinstance(axis, int) else sizes.get(axis, 1) for axis in tensor.shape)
    check_size(Result(shape, tensor.dtype))
    if tensor.dtype.kind != "f":
        return np.zeros(shape, tensor.dtype)
    return np.asarray(np.random.default_rng(0).standard_normal(shape, np.float32), tensor.dtype)


def _onnx_runtime(path: str, inputs: dict[str, np.ndarray]) -> Callable[[], Any] | None:
    try:
        import onnxruntime
    except ImportError:
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = info()["threads"], 3
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        print(f"ONNX Runtime cannot load the model: {error}")
        return None
    return lambda: session.run(None, inputs)


def _turn(call: Callable[[], Any]) -> float:
    time.sleep(_REST_SECONDS)
    stamps = [time.perf_counter()]
    while len(stamps) < 3 or stamps[-1] - stamps[0] < _TURN_SECONDS:
        call()
        stamps.append(time.perf_counter())
    return float(np.median(np.diff(stamps[1:])))


def _difference(ours: Any, theirs: list[np.ndarray]) -> float:
    pairs = zip(ours if isinstance(ours, tuple) else [ours], theirs, strict=True)
    return max(
        np.abs(np.subtract(a, b, dtype=float)).max(initial=0) / (np.abs(b).max(initial=0) or 1) for a, b in pairs
    )


def run(path: str, given_sizes: list[str]) -> int:
    network = importlib.import_module("..onnx", __package__).load(path)
    sizes = _sizes(given_sizes, tensors := network._model.inputs)
    inputs = {tensor.name: _made_up(tensor, sizes) for tensor in tensors}
    print("{isa}, {threads} threads.".format(**info()), *(f"{name}: {x.dtype} {x.shape}" for name, x in inputs.items()))
    report, peer = network._compare(**inputs), _onnx_runtime(path, inputs)
    rounds = [[_turn(call) for call in (lambda: network(**inputs), peer) if call] for _ in range(_ROUNDS)]
    ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"{ours * 1e3:.3f} ms. {report._summary()}")
    if peer:
        print(
            f"ONNX Runtime takes {theirs[0] * 1e3:.3f} ms, {theirs[0] / ours:.2f} times as long. "
            f"The results differ by {_difference(network(**inputs), peer()):.0e} of the largest."
        )
    heading, *rows = report._table()
    slowest = sorted(rows, key=lambda row: -float(row[-1]))[:_SLOWEST_STEPS]
    print(f"\nThe slowest steps:\n{text_table([heading, *slowest])}")
    return 0
