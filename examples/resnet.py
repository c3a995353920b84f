"""Classify a photo with a ResNet that runs on numbakernels alone."""

import argparse
import json
import logging
import statistics
import sys
import time
from importlib import resources
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import numbakernels as nk

MODELS = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
CLASS_NAMES = "microsoft/resnet-50"
SIDE, CROP_SHARE = 224, 0.95
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
NORM_EPSILON = 1e-5

Weights = dict[str, np.ndarray]


def layer(weights: Weights, conv: str, norm: str, stride: int = 1, activation: str | None = "relu") -> nk.ConvPlan:
    """A convolution with the batch norm after it folded in."""
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + NORM_EPSILON)
    weight = weights[f"{conv}.weight"] * scale[:, None, None, None]
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
    return nk.ConvPlan(weight, bias, stride, weight.shape[-1] // 2, layout="NHWC", activation=activation)


class Block:
    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
        self.layers = [layer(weights, f"{name}.conv{i}", f"{name}.bn{i}", s) for i, s in enumerate(strides, 1)]
        self.shortcut = None
        if f"{name}.downsample.0.weight" in weights:
            self.shortcut = layer(weights, f"{name}.downsample.0", f"{name}.downsample.1", stride, None)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        residual = self.shortcut(x) if self.shortcut else x
        for plan in self.layers[:-1]:
            x = plan(x)
        return self.layers[-1](x, residual=residual)


class ResNet:
    def __init__(self, weights: Weights) -> None:
        self.stem = layer(weights, "conv1", "bn1", 2)
        places = [(stage, i) for stage in range(1, 5) for i in range(6) if f"layer{stage}.{i}.conv1.weight" in weights]
        self.blocks = [Block(weights, f"layer{stage}.{i}", 2 if stage > 1 and i == 0 else 1) for stage, i in places]
        self.head = nk.ConvPlan(weights["fc.weight"][:, :, None, None], weights["fc.bias"], layout="NHWC")

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """From (height, width, 3) to logits."""
        x = nk.max_pool2d(self.stem(image), 3, 2, 1, layout="NHWC")
        for block in self.blocks:
            x = block(x)
        return self.head(nk.adaptive_avg_pool2d(x, 1, layout="NHWC"))[0, 0]


def default_photo() -> Path:
    return Path(str(resources.files("skimage") / "data" / "chelsea.png"))


def read_photo(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as file:
            photo = ImageOps.exif_transpose(file)
            if photo.mode.startswith("I;16"):  # Pillow would clip these, not scale them
                photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
            photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot read the photo {path}: {getattr(error, 'strerror', None) or 'not a readable image'}.")
    side, (width, height) = min(photo.size) * CROP_SHARE, photo.size
    centre = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    pixels = np.asarray(photo.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC, centre), np.float32)
    return (pixels / 255 - MEAN) / DEVIATION


def download(repository: str, name: str) -> str:
    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return cached
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return hf_hub_download(repository, name)
    except Exception as error:  # its kind depends on the hub's HTTP library
        sys.exit(f"Cannot download {repository}/{name} ({type(error).__name__}). Check the network connection.")


def seconds_per_image(model: ResNet, image: np.ndarray) -> float:
    times = []
    for _ in range(20):
        start = time.perf_counter()
        model(image)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's cat")
    parser.add_argument("--model", choices=MODELS, default="resnet18")
    args = parser.parse_args()
    image = read_photo(args.photo or default_photo())
    names = json.loads(Path(download(CLASS_NAMES, "config.json")).read_text(encoding="utf-8"))["id2label"]
    model = ResNet(load_file(download(MODELS[args.model], "model.safetensors")))
    logits = model(image)
    odds = np.exp(logits - logits.max())
    for label in np.argsort(-logits)[:5]:
        print(f"{odds[label] / odds.sum():6.1%}  {names[str(label)]}")
    info = nk.info()
    print(f"{seconds_per_image(model, image) * 1e3:.1f} ms per image ({info['isa']}, {info['threads']} threads)")


if __name__ == "__main__":
    main()
