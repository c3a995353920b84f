import numpy as np
import onnx.parser

import numbakernels as nk

from .nodes import Node, as_array


def parsed(text, opsets='"": 21'):
    """A first input that is left out is written as `absent`, since the oldest onnx cannot parse a gap there."""
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")
    for node in model.graph.node:
        if node.input[:1] == ["absent"]:
            node.input[0] = ""
    return model


def loaded(text, opsets='"": 21'):
    return nk.onnx.load(parsed(text, opsets))


def run(kind, *inputs, opset=21, outputs=1, **attributes):
    """One node, of which the first input is fed. Python's floats stand for float32."""
    results = Node(kind, tuple(as_array(x, np.float32) for x in inputs), attributes, opset, outputs).run()
    return results if outputs > 1 else results[0]
