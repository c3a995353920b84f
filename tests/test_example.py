import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from examples import resnet

from . import reference
from .checks.example_weights import weights_of
from .support import run_python

RUN = "import runpy; runpy.run_path('examples/resnet.py', run_name='__main__')"


def test_it_names_the_cat():
    weights_of("resnet18")
    lines = run_python(RUN + "; import sys; assert 'torch' not in sys.modules").stdout.splitlines()
    assert len(lines) == 6
    assert "cat" in lines[0]
    assert "ms per image" in lines[5]


@pytest.mark.long
def test_it_finds_the_cat_in_a_large_photo():
    weights_of("resnet18")
    source = "import sys; sys.path.insert(0, 'examples'); " + RUN.replace("resnet.py", "large_photo.py")
    found, cost = run_python(source).stdout.splitlines()
    x, y = map(int, re.search(r"cat.* near x=(\d+), y=(\d+)", found).groups())
    assert 2600 <= x <= 3050
    assert 900 <= y <= 1200
    assert int(re.search(r"(\d+) MB", cost)[1]) < 300  # the first layer's result alone has 768 MB


def plain_logits(convolve, weights, image):
    """In float64, with batch norm as a step of its own. `convolve` takes an image, a weight, a stride and a padding."""
    weights = {name: array.astype(float) for name, array in weights.items()}

    def unit(x, conv, norm, stride):
        mean, variance, scale, shift = (
            weights[f"{norm}.{name}"][:, None, None] for name in ("running_mean", "running_var", "weight", "bias")
        )
        x = convolve(x, weights[f"{conv}.weight"], stride, weights[f"{conv}.weight"].shape[-1] // 2)
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + shift

    x = unit(image.astype(float).transpose(2, 0, 1)[None], "conv1", "bn1", 2).clip(0)
    x = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))[:, :, ::2, ::2].max((4, 5))
    for block in sorted({name.rsplit(".", 2)[0] for name in weights if name.startswith("layer") and "conv1" in name}):
        stride, deep = 2 if block.endswith(".0") and block != "layer1.0" else 1, f"{block}.conv3.weight" in weights
        y = unit(x, f"{block}.conv1", f"{block}.bn1", 1 if deep else stride).clip(0)
        y = unit(y, f"{block}.conv2", f"{block}.bn2", stride if deep else 1)
        y = unit(y.clip(0), f"{block}.conv3", f"{block}.bn3", 1) if deep else y
        if f"{block}.downsample.0.weight" in weights:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).clip(0)
    return weights["fc.weight"] @ x.mean((0, 2, 3)) + weights["fc.bias"]


def by_reference(x, weight, stride, padding):
    return reference.conv(x, weight, None, (stride,) * 2, ((padding,) * 2,) * 2)


def by_pytorch(x, weight, stride, padding):
    torch = pytest.importorskip("torch")
    return torch.nn.functional.conv2d(torch.from_numpy(x), torch.from_numpy(weight), None, stride, padding).numpy()


@pytest.mark.parametrize("convolve", [by_reference, by_pytorch])
@pytest.mark.parametrize("model", resnet.MODELS)
def test_logits_agree_with_float64(model, convolve):
    weights, image = weights_of(model), resnet.read_photo(resnet.default_photo())
    expected = plain_logits(convolve, weights, image)
    assert np.abs(resnet.compiled_resnet(weights)(image) - expected).max() <= 1e-4 * np.abs(expected).max()


def test_grey_transparent_and_rotated_photos(tmp_path):
    with Image.open(resnet.default_photo()) as photo:
        turned, grey = Image.Exif(), photo.convert("L")
        turned[0x0112] = 6
        photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=turned)
        photo.convert("RGBA").save(tmp_path / "alpha.png")
    grey.save(tmp_path / "grey.png")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for name in ("turned.png", "alpha.png"):
        np.testing.assert_array_equal(resnet.read_photo(tmp_path / name), resnet.read_photo(resnet.default_photo()))
    np.testing.assert_array_equal(resnet.read_photo(tmp_path / "deep.png"), resnet.read_photo(tmp_path / "grey.png"))
    assert resnet.read_photo(tmp_path / "grey.png").shape == (224, 224, 3)


@pytest.mark.parametrize(
    ("args", "message"),
    [(["missing.jpg"], "Cannot read the photo"), (["LICENSE"], "Cannot read the photo"), ([], "Cannot download")],
)
def test_failures_take_one_line(args, message, tmp_path):
    result = run_python(RUN, *args, check=False, HF_HUB_OFFLINE=1, HF_HUB_CACHE=tmp_path)
    assert result.returncode == 1
    assert [line[: len(message)] for line in result.stderr.splitlines()] == [message]
