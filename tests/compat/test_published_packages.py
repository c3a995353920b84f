"""Packages that are built on ONNX Runtime give their usual results under the patch, with or without the real one."""

import functools
import importlib.util
import json
import sys

import numpy as np
import pytest

from ..support import run_python

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("mode", ["patched", "absent"])]

START = """
    import json, sys
    sys.path[:] = json.loads(sys.argv[2])
    import numbakernels as nk
    from numbakernels.compat.onnxruntime import InferenceSession

    sessions, results = set(), InferenceSession._results
    InferenceSession._results = lambda session, *args: sessions.add(session) or results(session, *args)
    if sys.argv[1] == "absent":
        sys.modules["onnxruntime"] = None
    if sys.argv[1] != "real":
        nk.compat.patch("onnxruntime")
"""
END = """
    print(json.dumps([result, [session.fallback_reason for session in sessions]]))
"""


@functools.cache
def outcome(source, mode):
    return json.loads(run_python(START + source + END, mode, json.dumps(sys.path)).stdout.splitlines()[-1])


def ours_and_usual(package, source, mode, sessions=1):
    """The `result` that the source makes. Each is from a new process, since a package keeps what it has imported."""
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    result, fallback_reasons = outcome(source, mode)
    assert fallback_reasons == [None] * sessions, "our sessions did not run the models"
    return result, outcome(source, "real")[0]


def test_rapidocr(mode):
    source = """
    from benchmarks.ocr import pages
    from rapidocr_onnxruntime import RapidOCR

    result = list(zip(*RapidOCR()(next(pages()))[0]))
    """
    (boxes, lines, scores), usual = ours_and_usual("rapidocr_onnxruntime", source, mode, sessions=3)
    assert lines == usual[1] and len(lines) > 5
    np.testing.assert_array_equal(boxes, usual[0])
    np.testing.assert_allclose(scores, usual[2], atol=1e-3)


def test_magika(mode):
    source = """
    from pathlib import Path
    from magika import Magika

    names = ["README.md", "tests/support.py", "docs/performance.png", "Makefile"]
    found = Magika().identify_paths(list(map(Path, names)))
    result = [str(each.output.label) for each in found], [each.score for each in found]
    """
    (labels, scores), usual = ours_and_usual("magika", source, mode)
    assert labels == usual[0] == ["markdown", "python", "png", "makefile"]
    np.testing.assert_allclose(scores, usual[1], atol=1e-4)


def test_piper(mode):
    source = """
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json")))
    without_noise = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    chunks = voice.synthesize("Good morning. The quick brown fox jumps over the lazy dog.", without_noise)
    result = [chunk.audio_float_array.tolist() for chunk in chunks]
    """
    sentences, usual = ours_and_usual("piper", source, mode)
    assert len(sentences) == 2
    for sound, wanted in zip(sentences, usual, strict=True):
        np.testing.assert_allclose(sound, wanted, atol=2e-3)
