import pytest
from safetensors.numpy import load_file

from examples import resnet


def weights_of(model):
    try:
        resnet.download(resnet.CLASS_NAMES, "config.json")
        return load_file(resnet.download(resnet.MODELS[model], "model.safetensors"))
    except SystemExit as failure:
        pytest.skip(str(failure))
