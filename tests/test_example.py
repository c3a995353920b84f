import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from examples import resnet

from .support import run_python

RUN = "import runpy; runpy.run_path('examples/resnet.py', run_name='__main__')"


def weights_of(model):
    try:
        resnet.download(resnet.CLASS_NAMES, "config.json")
        return load_file(resnet.download(resnet.MODELS[model], "model.safetensors"))
    except SystemExit as failure:
        pytest.skip(str(failure))


def test_it_names_the_cat():
    weights_of("resnet18")
    lines = run_python(RUN + "; import sys; assert 'torch' not in sys.modules").stdout.splitlines()
    assert len(lines) == 6
    assert "cat" in lines[0]
    assert "ms per image" in lines[5]


def torch_logits(torch, weights, image):
    functional, weights = (
        torch.nn.functional,
        {name: torch.from_numpy(array).double() for name, array in weights.items()},
    )

    def unit(x, conv, norm, stride):
        x = functional.conv2d(x, weights[f"{conv}.weight"], None, stride, weights[f"{conv}.weight"].shape[-1] // 2)
        return functional.batch_norm(
            x, *(weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        )

    x = functional.max_pool2d(
        unit(torch.from_numpy(image).double().permute(2, 0, 1)[None], "conv1", "bn1", 2).relu(), 3, 2, 1
    )
    for block in sorted({name.rsplit(".", 2)[0] for name in weights if name.startswith("layer") and "conv1" in name}):
        stride, deep = 2 if block.endswith(".0") and block != "layer1.0" else 1, f"{block}.conv3.weight" in weights
        y = unit(x, f"{block}.conv1", f"{block}.bn1", 1 if deep else stride).relu()
        y = unit(y, f"{block}.conv2", f"{block}.bn2", stride if deep else 1)
        y = unit(y.relu(), f"{block}.conv3", f"{block}.bn3", 1) if deep else y
        x = (
            y
            + (
                unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
                if f"{block}.downsample.0.weight" in weights
                else x
            )
        ).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])[0].numpy()


@pytest.mark.parametrize("model", resnet.MODELS)
def test_logits_agree_with_float64_pytorch(model):
    torch, weights, image = pytest.importorskip("torch"), weights_of(model), resnet.read_photo(resnet.default_photo())
    expected = torch_logits(torch, weights, image)
    assert np.abs(resnet.ResNet(weights)(image) - expected).max() <= 1e-4 * np.abs(expected).max()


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
