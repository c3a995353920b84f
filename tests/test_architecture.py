import ast
import importlib.util

import pytest

from .support import ROOT

# From the bottom. The public modules lie above these.
LAYERS = [
    "_codegen",
    "_runtime",
    "_operations",
    "_microkernels",
    "_algorithms",
    "_lowering",
    "_backends",
    "_graph",
    "_api",
]
SOURCES = sorted((ROOT / "numbakernels").rglob("*.py"))


def level(module):
    layer = [*module.split("."), ""][1]
    return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)


def imports(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_imports_point_down(path):
    own = ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for name in imports(path):
        assert not name.startswith("numbakernels") or level(name) <= level(own), name
        assert not name.startswith("llvmlite.ir") or level(own) == 0, name
        importers = ("scipy.fft", "spectra.py"), ("onnxruntime", "bench_model.py"), ("onnxruntime", "_fallback.py")
        is_peer = name.split(".")[0] in ("scipy", "skimage", "torch", "onnxruntime", "cv2")
        is_backend = name.split(".")[0] == path.relative_to(ROOT).parts[1] == "torch"
        assert not is_peer or is_backend or (name, path.name) in importers, name


def test_no_test_file_is_imported():
    for path in (ROOT / "tests").rglob("*.py"):
        assert not [name for name in imports(path) if name.startswith("tests.") and ".test_" in name], path
