"""What a short script pays: each run is a new process, with an empty compile cache or a full one."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch

import numbakernels as nk

from . import nuclei
from .models import MODELS
from .timing import ROUNDS, Row
from .tracked.workloads import SCRIPTS

_GAUSSIAN = """
import numpy as np
from numbakernels.compat import ndimage
ndimage.gaussian_filter(np.ones((1024, 1024), np.float32), 2)
"""
_RESNET = """
import numpy as np, numbakernels as nk
nk.onnx.load("resnet.onnx")(np.ones((1, 3, 224, 224), np.float32))
"""
# Each prints the seconds from a path to a first result. Imports are left out.
_TIMED = "x = np.ones((1, 3, 224, 224), 'f4')\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"
_OUR_LOADING = "import time, numpy as np, numbakernels as nk, numbakernels.onnx\n" + _TIMED.format(
    "nk.onnx.load('resnet.onnx')(x)"
)
_THEIR_LOADING = """
import os, time, numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
""" + _TIMED.format("s = ort.InferenceSession('resnet.onnx', options); s.run(None, {s.get_inputs()[0].name: x})")
_SEGMENTING = "import numpy as np, nuclei\nnuclei.segment(np.load('slide.npy'))"
_PATCH = "import numbakernels as nk\nnk.compat.patch()\n"


class _Runner:
    """Runs scripts in a folder that holds their inputs."""

    def __init__(self, folder: str) -> None:
        compileall.compile_dir(Path(nk.__file__).parent, quiet=1)  # as pip does, and has done for the peers
        self._folder = folder
        onnx.save(MODELS["ResNet-50"](), Path(folder, "resnet.onnx"))
        np.save(Path(folder, "slide.npy"), nuclei.slide())
        Path(folder, "nuclei.py").write_bytes(Path(nuclei.__file__).read_bytes())

    def output(self, script: str, cache: str) -> bytes:
        settings = {"NUMBAKERNELS_CACHE_DIR": cache, "OMP_NUM_THREADS": str(torch.get_num_threads())}
        return subprocess.check_output([sys.executable, "-c", script], cwd=self._folder, env=os.environ | settings)

    def seconds(self, script: str, cache: str) -> float:
        start = time.perf_counter()
        self.output(script, cache)
        return time.perf_counter() - start


def _medians(rounds: list[tuple[float, ...]]) -> list[float]:
    return list(map(statistics.median, zip(*rounds, strict=True)))


def startup() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        runner = _Runner(folder)
        for name, script in (SCRIPTS | {"a first Gaussian": _GAUSSIAN, "ResNet-50 from a path": _RESNET}).items():
            rounds = []
            for _ in range(ROUNDS):
                cache = tempfile.mkdtemp(dir=folder)
                rounds.append(tuple(runner.seconds(each, cache) for each in (script, "import torch", script)))
            cold, theirs, warm = _medians(rounds)
            yield Row(f"start: {name}, empty cache", "", cold, "importing PyTorch", theirs)
            yield Row(f"start: {name}, full cache", "", warm, "importing PyTorch", theirs)

        # The first round of these two fills the cache.
        scripts = _OUR_LOADING, _THEIR_LOADING
        rounds = [tuple(float(runner.output(each, cache)) for each in scripts) for _ in range(1 + 2 * ROUNDS)]
        ours, theirs = _medians(rounds[1:])
        yield Row("start: loading and running ResNet-50, without imports", "", ours, "ONNX Runtime", theirs)
        scripts = _PATCH + _SEGMENTING, _SEGMENTING
        rounds = [tuple(runner.seconds(each, cache) for each in scripts) for _ in range(1 + 2 * ROUNDS)]
        ours, theirs = _medians(rounds[1:])
        yield Row("start: segmenting nuclei in one image, full cache", "", ours, "no patch", theirs)
