"""Runs ONNX models. It needs the extra `numbakernels[onnx]`."""

import importlib.util as _importlib_util

if _importlib_util.find_spec("onnx") is None:
    raise ImportError("numbakernels.onnx needs the package onnx. Install the extra numbakernels[onnx].")

from ._network import load

__all__ = ["load"]
