import numpy as np
import onnx.parser

import numbakernels as nk

from .nodes import Node, as_array


def parsed(text, opsets='"": 21'):
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")


def loaded(text, opsets='"": 21'):
    return nk.onnx.load(parsed(text, opsets))


def run(kind, *inputs, opset=21, outputs=1, **attributes):
    """One node, of which the first input is fed. Python's floats stand for float32."""
    results = Node(kind, tuple(as_array(x, np.float32) for x in inputs), attributes, opset, outputs).run()
    return results if outputs > 1 else results[0]
