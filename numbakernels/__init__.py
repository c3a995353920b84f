"""Fast convolution and pooling for NumPy arrays, in pure Python."""

import typing as _typing

from ._api.lazy_names import lazy_names as _lazy_names

# A name's module is imported when the name is first used. These imports are for type checkers and freezing tools.
if _typing.TYPE_CHECKING:
    from . import compat as compat
    from . import grad as grad
    from . import nopython as nopython
    from . import onnx as onnx
    from . import quantized as quantized
    from . import torch as torch
    from . import winograd
    from ._api.activation import activate
    from ._api.comparison import Comparison, compare
    from ._api.conv import conv1d, conv2d, conv3d
    from ._api.grid_sampling import grid_sample
    from ._api.inspection import explain, info, options
    from ._api.interpolation import interpolate
    from ._api.network import Network, compile
    from ._api.patches import col2im, im2col
    from ._api.plan import ConvPlan, ConvTransposePlan
    from ._api.pool.adaptive import (
        adaptive_avg_pool1d,
        adaptive_avg_pool2d,
        adaptive_avg_pool3d,
        adaptive_max_pool1d,
        adaptive_max_pool2d,
        adaptive_max_pool3d,
    )
    from ._api.pool.average import avg_pool1d, avg_pool2d, avg_pool3d
    from ._api.pool.maximum import max_pool1d, max_pool2d, max_pool3d
    from ._api.pool.minimum import min_pool1d, min_pool2d, min_pool3d
    from ._api.pool.norms import lp_pool1d, lp_pool2d, lp_pool3d, rms_pool1d, rms_pool2d, rms_pool3d
    from ._api.pool.unpool import max_unpool1d, max_unpool2d, max_unpool3d
    from ._api.report import NetworkReport
    from ._api.transposed import conv_transpose1d, conv_transpose2d, conv_transpose3d
    from ._operations.arguments import UnsupportedError
    from ._runtime.decision import Decision
else:
    __getattr__, __dir__ = _lazy_names(
        __name__,
        ["compat", "grad", "nopython", "onnx", "quantized", "torch", "winograd"],
        {
            "._api.activation": "activate",
            "._api.comparison": "Comparison compare",
            "._api.conv": "conv1d conv2d conv3d",
            "._api.grid_sampling": "grid_sample",
            "._api.inspection": "explain info options",
            "._api.interpolation": "interpolate",
            "._api.network": "Network compile",
            "._api.patches": "col2im im2col",
            "._api.plan": "ConvPlan ConvTransposePlan",
            "._api.pool.adaptive": "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
            "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
            "._api.pool.average": "avg_pool1d avg_pool2d avg_pool3d",
            "._api.pool.maximum": "max_pool1d max_pool2d max_pool3d",
            "._api.pool.minimum": "min_pool1d min_pool2d min_pool3d",
            "._api.pool.norms": "lp_pool1d lp_pool2d lp_pool3d rms_pool1d rms_pool2d rms_pool3d",
            "._api.pool.unpool": "max_unpool1d max_unpool2d max_unpool3d",
            "._api.report": "NetworkReport",
            "._api.transposed": "conv_transpose1d conv_transpose2d conv_transpose3d",
            "._operations.arguments": "UnsupportedError",
            "._runtime.decision": "Decision",
        },
    )

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "ConvPlan",
    "ConvTransposePlan",
    "Decision",
    "Network",
    "NetworkReport",
    "UnsupportedError",
    "activate",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "col2im",
    "compare",
    "compile",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "explain",
    "grid_sample",
    "im2col",
    "info",
    "interpolate",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "min_pool1d",
    "min_pool2d",
    "min_pool3d",
    "options",
    "rms_pool1d",
    "rms_pool2d",
    "rms_pool3d",
    "winograd",
]
