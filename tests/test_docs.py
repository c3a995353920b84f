"""The manual's examples run, and its support table is true."""

import contextlib
import re

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import numbakernels as nk
from numbakernels.onnx import _control
from numbakernels.onnx._operators import OPERATORS, sequences

from .support import ROOT, run_examples

PAGES = [
    pytest.param(path, id=path.name, marks=[pytest.mark.long] * (path.stem == "integration"))  # `nopython` is slow
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
]


@pytest.mark.parametrize("page", PAGES)
def test_pages(page):
    """Blocks marked `py` need PyTorch or a GPU, and run with those tests."""
    run_examples(page, "python")
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_no_example_is_left_out():
    pages = {page.id for page in PAGES if "```py\n" in page.values[0].read_text(encoding="utf-8")}
    assert pages == {"networks.md", "pytorch.md", "gpu.md"}


NOTEBOOKS = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.long] * (path.stem == "gaps"))  # that one starts a cluster
    for path in sorted((ROOT / "examples/notebooks").glob("*.ipynb"))
]


@pytest.mark.parametrize("path", NOTEBOOKS)
def test_notebooks(path):
    settings = {"timeout": 600, "resources": {"metadata": {"path": ROOT}}, "skip_cells_with_tag": "torch"}
    notebook = NotebookClient(nbformat.read(path, 4), **settings).execute()
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))


KINDS = {
    "float": ["f2", "f4", "f8"],
    "complex": ["c8", "c16"],
    "bool": ["?"],
    "8-bit": ["i1", "u1"],
    "wider integers": ["i2", "u2", "i4", "u4", "i8", "u8"],
}
# For each operation, calls that between them meet every algorithm's rule on shapes.
PROBES = {
    **{
        name: lambda x, name=name: [
            (getattr(nk, f"{name}2d"), x, np.ones(shape, x.dtype), None, 1, 0, *before_dilation, dilation)
            for shape in [(2, 2, 3, 3), (3, 3)]
            for before_dilation in [(0, 1) * (name != "conv")]
            for dilation in (1, 2)
        ]
        for name in ["conv", "conv_transpose"]
    },
    "lp_pool": lambda x: [(nk.lp_pool2d, x, 3, 2)],
    "im2col": lambda x: [(nk.im2col, x, size) for size in (1, 3, 8)],
    **{
        name: lambda x, name=name: [(getattr(nk, f"{name}2d"), x, 2)]
        for name in ["max_pool", "min_pool", "avg_pool", "rms_pool", "adaptive_avg_pool", "adaptive_max_pool"]
    },
    "activate": lambda x: [(nk.activate, x, "relu")],
    "interpolate": lambda x: [(nk.interpolate, x, 3)],
    "grid_sample": lambda x: [(nk.grid_sample, x, np.zeros((3, 3, 2)))],
    "col2im": lambda x: [(nk.col2im, x, (2, 4), 1)],
    **{
        name: lambda x, name=name: [(getattr(nk.compat.ndimage, name), x[0], 3)]
        for name in ["gaussian_filter", "grey_erosion", "median_filter"]
    },
    "uniform_filter": lambda x: [
        (nk.compat.ndimage.uniform_filter, x, 3, each, "constant", 0.5) for each in (complex, int)
    ],
    "binary_erosion": lambda x: [(nk.compat.ndimage.binary_erosion, x, None, iterations) for iterations in (1, 2)],
    "distance_transform_edt": lambda x: [(nk.compat.ndimage.distance_transform_edt, x)],
    "convolve": lambda x: [(nk.compat.signal.convolve, x, x)],
    "conv_weight": lambda x: [
        (nk.grad.conv2d_weight, x, (2, 2 // groups, 3, 3), x, 1, 1, 1, groups) for groups in (1, 2)
    ],
    "avg_pool_input": lambda x: [(nk.grad.avg_pool2d_input, x.shape, x, 1)],
    "max_pool_input": lambda x: [(nk.grad.max_pool2d_input, x.shape, np.zeros(x.shape, int), x)],
    "max_unpool": lambda x: [(nk.max_unpool2d, x, np.zeros(x.shape, int), 2)],
}


def test_support_table_matches_the_dispatcher():
    section = (ROOT / "docs/algorithms.md").read_text(encoding="utf-8").split("## Support")[1].split("\n## ")[0]
    rows = [line.split("|")[1:4] for line in section.splitlines() if line.startswith("| `")]
    documented = {
        (operation, dtype, algorithm)
        for operations, kinds, algorithms in rows
        for operation in re.findall(r"`(\w+)`", operations)
        for kind in (KINDS if kinds.strip() == "all" else kinds.strip().split(", "))
        for dtype in KINDS[kind]
        for algorithm in re.findall(r"`(\w+)`", algorithms)
    }
    offered = set()
    for operation, probe in PROBES.items():
        for dtype in [dtype for dtypes in KINDS.values() for dtype in dtypes]:
            for call in probe(np.ones((2, 8, 8), dtype)):
                with contextlib.suppress(TypeError):
                    offered |= {(operation, dtype, algorithm) for algorithm, _ in nk.explain(*call).costs}
    assert documented == offered


def test_the_table_of_onnx_operators():
    table = (
        (ROOT / "docs/onnx-operators.md").read_text(encoding="utf-8").split("| kind | operators |")[1].split("\n\n")[0]
    )
    assert set(re.findall(r"\b[A-Z]\w+", table)) == {
        kind.split(".")[-1] for kind in OPERATORS | sequences.OPERATORS | _control.OPERATORS
    }


def test_compare():
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((16, 30, 30), np.float32), rng.standard_normal((16, 16, 3, 3), np.float32)
    comparison, decision = nk.compare(nk.conv2d, x, weight, padding=1), nk.explain(nk.conv2d, x, weight, padding=1)
    assert {(row.algorithm, row.tile) for row in comparison.rows} == decision.costs.keys()
    assert [row.algorithm for row in comparison.rows if row.chosen] == [decision.algorithm]
    assert all(0 < row.error < 2e-5 and row.seconds > 0 for row in comparison.rows)
    assert [row.error for row in nk.compare(nk.max_pool2d, x, 2).rows] == [0, 0]
