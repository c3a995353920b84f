import onnx
import onnx.parser
from onnx import numpy_helper

IMAGE = "float[N, 3, 8, 8] image"


def model_of(body, inputs=IMAGE, outputs="float y", opset=17, **initializers):
    text = f'<ir_version: 9, opset_import: ["": {opset}, "acme": 1]> net ({inputs}) => ({outputs}) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in initializers.items())
    return model
