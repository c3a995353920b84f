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


def normalised_conv(weights: Weights, x: np.ndarray, conv: str, norm: str, stride: int = 1) -> np.ndarray:
    """Compiling folds the batch norm into the weights."""
    weight = weights[f"{conv}.weight"]
    mean, variance, scale, shift = (
        weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias")
    )
    y = nk.conv2d(x, weight, None, stride, weight.shape[-1] // 2, layout="HWC")
    return (y - mean) * (scale / np.sqrt(variance + NORM_EPSILON)) + shift


def block(weights: Weights, x: np.ndarray, name: str, stride: int) -> np.ndarray:
    strides, y = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1), x
    for i, step in enumerate(strides, 1):
        y = normalised_conv(weights, y if i == 1 else np.maximum(y, 0), f"{name}.conv{i}", f"{name}.bn{i}", step)
    if f"{name}.downsample.0.weight" in weights:
        x = normalised_conv(weights, x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
    return np.maximum(x + y, 0)


def features(weights: Weights, image: np.ndarray) -> np.ndarray:
    """From (height, width, 3) to a vector for each cell of 32x32 pixels."""
    places = [(stage, i) for stage in range(1, 5) for i in range(6) if f"layer{stage}.{i}.conv1.weight" in weights]
    x = nk.max_pool2d(np.maximum(normalised_conv(weights, image, "conv1", "bn1", 2), 0), 3, 2, 1, layout="HWC")
    for stage, i in places:
        x = block(weights, x, f"layer{stage}.{i}", 2 if stage > 1 and i == 0 else 1)
    return x


def compiled_resnet(weights: Weights) -> nk.Network:
    """From (height, width, 3) to logits."""

    @nk.compile
    def resnet(image: np.ndarray) -> np.ndarray:
        return features(weights, image).mean((0, 1)) @ weights["fc.weight"].T + weights["fc.bias"]

    return resnet


def default_photo() -> Path:
    return Path(str(resources.files("skimage") / "data" / "chelsea.png"))


def open_photo(path: Path) -> Image.Image:
    try:
        with Image.open(path) as file:
            photo = ImageOps.exif_transpose(file)
            if photo.mode.startswith("I;16"):  # Pillow would clip these, not scale them
                photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
            photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot read the photo {path}: {getattr(error, 'strerror', None) or 'not a readable image'}.")
    return photo.convert("RGB")


def read_photo(path: Path) -> np.ndarray:
    photo = open_photo(path)
    side, (width, height) = min(photo.size) * CROP_SHARE, photo.size
    centre = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    pixels = np.asarray(photo.resize((SIDE, SIDE), Image.Resampling.BICUBIC, centre), np.float32)
    return (pixels / 255 - MEAN) / DEVIATION


def download(repository: str, name: str) -> str:
    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return cached
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return hf_hub_download(repository, name)
    except Exception as error:  # its kind depends on the hub's HTTP library
        sys.exit(f"Cannot download {repository}/{name} ({type(error).__name__}). Check the network connection.")


def read_weights(repository: str) -> Weights:
    weights = load_file(download(repository, "model.safetensors"))
    for weight in weights.values():
        weight.flags.writeable = False  # or every call would check it for changes
    return weights


def seconds_per_image(model: nk.Network, image: np.ndarray) -> float:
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
    model = compiled_resnet(read_weights(MODELS[args.model]))
    logits = model(image)
    odds = np.exp(logits - logits.max())
    for label in np.argsort(-logits)[:5]:
        print(f"{odds[label] / odds.sum():6.1%}  {names[str(label)]}")
    info = nk.info()
    print(f"{seconds_per_image(model, image) * 1e3:.1f} ms per image ({info['isa']}, {info['threads']} threads)")


if __name__ == "__main__":
    main()
