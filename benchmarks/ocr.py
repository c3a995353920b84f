"""Reads twenty pages with RapidOCR, and prints the seconds from loading its models onwards, and then the text."""

import sys
import time
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_WORDS = "the quick brown fox jumps over a lazy dog while kernels convolve 2048 pixels in bands".split()  # noqa: SIM905


def pages() -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    for _ in range(20):
        width, height = rng.integers(600, 1300, 2).tolist()
        page, top = Image.new("RGB", (width, height), "white"), 20
        while top < height - 60:
            size = int(rng.integers(22, 36))
            line = " ".join(rng.choice(_WORDS, rng.integers(2, width // size // 4)))
            ImageDraw.Draw(page).text((20, top), line, "black", ImageFont.load_default(size))
            top += int(size * rng.uniform(2, 4))
        yield np.array(page)


def main() -> None:
    engine, threads = sys.argv[1], int(sys.argv[2])
    if engine == "numbakernels":
        from numbakernels import compat

        compat.patch("onnxruntime")
    from rapidocr_onnxruntime import RapidOCR

    images, start = list(pages()), time.perf_counter()
    read = RapidOCR(intra_op_num_threads=threads)
    lines = [line for image in images for _, line, _ in read(image)[0]]
    print(time.perf_counter() - start, *lines, sep="\n")


if __name__ == "__main__":
    main()
