"""Rewrite the tables and the chart of docs/performance.md from a CSV file of `benchmarks.compare`.

Run it on the machine that made the file, since it names that. A table that has no rows in the file stays as it is.
"""

import argparse
import csv
import os
import platform
import re
import statistics
from collections import defaultdict
from importlib import metadata
from pathlib import Path

from llvmlite import binding
from matplotlib.figure import Figure

import numbakernels as nk

from .timing import Row

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
GROUPS = ("3x3", "other-winograd", "batch", "pointwise", "general", "depthwise")
# The works that have a table of their own, by the start of their names. All others are in the summary.
SECTIONS = {
    "filters": ("convolve2d", "ndimage", "block_reduce", "numpy.convolve", "awkward filters", "filters on"),
    "windows": ("distance_", "binary_fill", "fftconvolve", "oaconvolve", "wiener", "convolve with", "omitting"),
    "jobs": ("job:",),
    "imaging": ("Gaussian", "Sobel", "box", "median", "grey erosion", "binary opening"),
    "shapes": ("3x3x3", "dilated 3x3", "transposed", "awkward layers", "awkward pools", "nopython", "random"),
    "mended": ("all tiles redone",),
    "zeros": ("zeros:",),
    "varying": ("varying",),
    "network sizes": ("text ", "MiniLM", "RapidOCR", "a float", "DnCNN", "a first result"),
    "onnx": (
        "Piper",
        "Silero",
        "a YOLO",
        "CRNN",
        "recurrent layers",
        "flow network",
        "sampling nodes",
        "8-bit MiniLM",
        "ConvNeXt",
        "Whisper",
        "other nodes",
    ),
    "torch": ("training of", "inference of"),
    "tiny": ("tiny", "3x3 with"),
    "startup": ("start:",),
    "networks": ("network",),
    "quantized": ("8-bit",),
    "gradients": ("gradient of",),
    "cores": ("simulated",),
    "threads": ("a 3x3 plan and", "a small depthwise", "Ctrl-C"),
}
_TAG = re.compile(r"^(job|zeros|start): ")  # it only says which table the work belongs in
_INDUCTOR = re.compile(r"Inductor ([\d.]+)|$")  # empty if the suite ran without it
Works = dict[str, list[Row]]


def read(path: Path) -> Works:
    works = defaultdict(list)
    for work, case, ours, peer, theirs, note in list(csv.reader(path.read_text().splitlines()))[1:]:
        works[work].append(Row(work, case, float(ours), peer, float(theirs), note))
    return works


def ratio(row: Row) -> float:
    return row.theirs / row.ours


def mean(rows: list[Row]) -> str:
    return f"{statistics.geometric_mean(map(ratio, rows)):.2f}" if rows else ""


def table(*rows: tuple[str, ...]) -> str:
    """Blank lines part it from the comments around it."""
    lines = (f"|{'|'.join(row)}|" for row in (rows[0], ("---",) * len(rows[0]), *rows[1:]))
    return "\n".join(["", *lines, ""])


def section_of(work: str) -> str:
    return next((name for name, starts in SECTIONS.items() if work.startswith(starts)), "summary")


def machine() -> str:
    names = "Numba", "NumPy", "torch", "onnxruntime", "OpenVINO", "SciPy", "scikit-image", "Astropy"
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    cpu = f"`{binding.get_host_cpu_name()}`, with {os.cpu_count()} cores and the `{nk.info()['isa']}` path"
    return f"\nThe CPU is {cpu}. The versions are Python {platform.python_version()}, {versions}.\n"


def means(works: Works) -> str:
    """The worst ratio stands beside the mean of several."""
    lines = [("work", "against", "ratio (worst)")]
    for work, rows in works.items():
        peers = {row.peer for row in rows}
        against = peers.pop() if len(peers) == 1 and not rows[0].note else "the fastest"
        worst = f" ({min(map(ratio, rows)):.2f})" if len(rows) > 1 else ""
        lines.append((_TAG.sub("", work), against, mean(rows) + worst))
    return table(*lines)


def layer_pairs(works: Works) -> list[tuple[str, Row, Row]]:
    return [
        (group, *pair)
        for group in GROUPS
        for pair in zip(works[f"{group}, NCHW"], works[f"{group}, NHWC"], strict=True)
    ]


def networks(works: Works) -> str:
    rows = [row for work, rows in works.items() if section_of(work) == "networks" for row in rows]
    lines = [(row.case, f"{row.ours * 1e3:.1f}", f"{ratio(row):.2f}", row.peer, row.note) for row in rows]
    return table(("model", "ms", "ratio", "against", "each peer, and our memory between the steps"), *lines)


def torch_models(works: Works) -> str:
    """The times to a first result are left out, since earlier suites have filled our cache and not Inductor's."""
    rows = [row for work, rows in works.items() if section_of(work) == "torch" for row in rows]
    lines = [
        (row.work, f"{row.ours * 1e3:.1f}", f"{ratio(row):.2f}", row.peer, _INDUCTOR.findall(row.note)[0])
        for row in rows
    ]
    return table(("work", "ms", "ratio", "against", "Inductor's ratio"), *lines)


def chart(works: Works) -> Figure:
    pairs, figure = layer_pairs(works), Figure(figsize=(11, 4.2), layout="constrained")
    axes = figure.subplots()
    for side, layout in enumerate(("NCHW", "NHWC")):
        axes.bar(
            [i + 0.4 * side - 0.2 for i in range(len(pairs))],
            [ratio(pair[1 + side]) for pair in pairs],
            0.4,
            label=layout,
        )
    for group in GROUPS:
        places = [i for i, pair in enumerate(pairs) if pair[0] == group]
        axes.text(statistics.mean(places), 1.01, group, ha="center", transform=axes.get_xaxis_transform())
        axes.axvline(places[-1] + 0.5, color="0.8", linewidth=0.8)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(pairs)), [pair[1].case for pair in pairs], rotation=90, fontsize=8)
    axes.set(ylabel="fastest peer's time over ours", xlim=(-0.5, len(pairs) - 0.5))
    axes.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("csv", type=Path)
    works = read(parser.parse_args().csv)
    parts = {
        name: means({work: rows for work, rows in works.items() if section_of(work) == name})
        for name in set(map(section_of, works))
    }
    parts["machine"] = machine()
    if "networks" in parts:
        parts["networks"] = networks(works)
    if "torch" in parts:
        parts["torch"] = torch_models(works)
    if "3x3, NCHW" in works:
        chart(works).savefig(PAGE.with_suffix(".png"), dpi=100)
    text = PAGE.read_text(encoding="utf-8")
    for name, part in parts.items():
        text = re.sub(rf"(<!-- {name} -->\n).*?(<!-- end -->)", rf"\g<1>{part}\n\g<2>", text, flags=re.DOTALL)
    PAGE.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
