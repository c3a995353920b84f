"""The examples that need PyTorch run."""

import re

import nbformat
from nbclient import NotebookClient

import numbakernels as nk

from ..support import ROOT


def test_the_manuals_example(capsys):
    (block,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(encoding="utf-8"), re.DOTALL)
    exec(block, {"nk": nk, "__name__": "manual"})
    assert re.search(r"convolution_backward +2 +numbakernels", capsys.readouterr().out)


def test_the_training_notebook():
    notebook = NotebookClient(nbformat.read(ROOT / "examples/notebooks/training.ipynb", 4), timeout=600).execute()
    assert "convolution_backward" in notebook.cells[-1].outputs[-1].data["text/html"]
