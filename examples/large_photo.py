"""Find where a ResNet sees a class in a photo of any size. A large photo runs band by band, in little memory."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from PIL import Image
from resnet import CLASS_NAMES, DEVIATION, MEAN, MODELS, default_photo, download, features, open_photo, read_weights

import numbakernels as nk

CELL = 32  # pixels for each cell of the features
WINDOW = 7  # cells under the 224 pixels that the model was trained on


def cat_on_a_wall() -> Image.Image:
    photo = Image.new("RGB", (4000, 3000), "grey")
    photo.paste(open_photo(default_photo()), (2600, 900))
    return photo


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's cat on a wall of 12 megapixels")
    path = parser.parse_args().photo
    pixels, weights = np.asarray(open_photo(path) if path else cat_on_a_wall()), read_weights(MODELS["resnet18"])
    names = json.loads(Path(download(CLASS_NAMES, "config.json")).read_text(encoding="utf-8"))["id2label"]

    @nk.compile
    def logits_everywhere(pixels: np.ndarray) -> np.ndarray:
        cells = features(weights, (pixels.astype(np.float32) / 255 - MEAN) / DEVIATION)
        windows = nk.avg_pool2d(cells, WINDOW, 1, WINDOW // 2, layout="HWC")
        return windows @ weights["fc.weight"].T + weights["fc.bias"]

    start = time.perf_counter()
    logits = logits_everywhere(pixels)
    seconds, buffers = time.perf_counter() - start, nk.explain(logits_everywhere, pixels).buffer_bytes
    row, column, label = np.unravel_index(logits.argmax(), logits.shape)
    print(f"{names[str(label)]} near x={column * CELL}, y={row * CELL}")
    print(f"{pixels.size / 3e6:.1f} megapixels in {seconds:.1f} s, with {buffers / 1e6:.0f} MB between the layers")


if __name__ == "__main__":
    main()
