"""The patterns that read a unit's source agree with `ast`, and find all that shapes its code."""

import ast
import importlib.util
import py_compile
import sys

import numpy as np

from numbakernels._codegen import sources
from numbakernels._lowering.variants import variants
from numbakernels._runtime import helpers, launch, openmp_driver, prange_driver, tape

from ..support import ROOT, copy_of_package, run_python

DRIVERS = {module.__name__ for module in (helpers, launch, openmp_driver, prange_driver, tape)}


def modules_of_units():
    kernels = {each.function.__module__ for dtype in ("f4", "u1", "?") for each in variants(np.dtype(dtype))}
    return sorted({module for name in kernels | DRIVERS for module in sources.closure_of(name)})


def source_of(name):
    return (ROOT / sys.modules[name].__file__).read_bytes()


class WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node):
        return None if isinstance(node.value, ast.Constant) and isinstance(node.value.value, str) else node


def test_nothing_but_prose_is_left_out():
    for name in modules_of_units():
        tree, kept = WithoutDocstrings().visit(ast.parse(source_of(name))), sources.without_prose(source_of(name))
        rest = iter(kept.splitlines())
        lines = source_of(name).splitlines()
        starts = sorted({node.lineno for node in ast.walk(tree) if hasattr(node, "lineno")})
        assert all(lines[number - 1] in rest for number in starts), name


def test_every_import_is_followed():
    for name in modules_of_units():
        package, expected = sys.modules[name].__package__, set()
        for node in ast.walk(ast.parse(source_of(name))):
            assert not isinstance(node, ast.Import) or not node.names[0].name.startswith("numbakernels"), name
            if isinstance(node, ast.ImportFrom) and node.level:
                home = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                expected |= {home, *(f"{home}.{alias.name}" for alias in node.names)}
        assert set(sources.imports_of(name)) == expected & sys.modules.keys(), name


def test_no_kernel_depends_on_a_planner():
    assert not [name for name in modules_of_units() if name.endswith("plan") or "_lowering" in name]


DIGEST = """
import numbakernels._microkernels.runs
from numbakernels._codegen import sources
{}
print(sources.digest("numbakernels._microkernels.runs"))
"""


def test_a_package_that_is_swapped_under_a_process_does_not_lend_its_key(tmp_path):
    copy_of_package(tmp_path), copy_of_package(tmp_path / "new")
    swapping = "import os; os.rename('numbakernels', 'old'); os.rename('new/numbakernels', 'numbakernels')"
    assert len({run_python(DIGEST.format(step), PYTHONPATH=tmp_path).stdout for step in (swapping, "")}) == 2


def test_without_sources_the_key_follows_the_bytecode(tmp_path):
    package, keys = copy_of_package(tmp_path), set()
    for addition in "", "EDITED = True":
        (package / "_codegen/code.py").write_text((ROOT / "numbakernels/_codegen/code.py").read_text() + addition)
        for source in [*package.glob("_codegen/**/*.py"), *package.glob("_microkernels/*.py")]:
            py_compile.compile(source, source.with_suffix(".pyc"))
            source.unlink()
        keys.add(run_python(DIGEST.format(""), PYTHONPATH=tmp_path).stdout)
    assert len(keys) == 2


def test_a_frozen_program_without_a_folder_has_the_key_of_its_executable(tmp_path, monkeypatch):
    monkeypatch.setattr(sources.resources, "files", lambda _: tmp_path / "absent")
    monkeypatch.setattr(sys, "executable", str(program := tmp_path / "program"))
    keys = []
    for build in b"first", b"the second":
        program.write_bytes(build)
        keys += sources._all_bytecode.__wrapped__(), sources._all_bytecode.__wrapped__()
    assert keys[0] == keys[1] != keys[2] == keys[3]
