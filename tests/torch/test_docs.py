"""The examples that need PyTorch run."""

import re

import nbformat
from nbclient import NotebookClient

from ..support import ROOT, run_examples


def test_the_manuals_example(capsys):
    run_examples(ROOT / "docs/pytorch.md", "py")
    assert re.search(r"convolution_backward +2 +numbakernels", capsys.readouterr().out)


def test_the_example_of_exporting():
    run_examples(ROOT / "docs/networks.md", "py")


def test_the_training_notebook():
    notebook = NotebookClient(nbformat.read(ROOT / "examples/notebooks/training.ipynb", 4), timeout=600).execute()
    assert "convolution_backward" in notebook.cells[-1].outputs[-1].data["text/html"]
