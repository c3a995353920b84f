import re

import pytest

import numbakernels as nk
from benchmarks.assembly import ARM, CORES, X86, inner_loop, product_assembly, products_in
from numbakernels._algorithms.gemm.packing.plan import multiplier_variants
from numbakernels._codegen import machine_code
from numbakernels._codegen.cpu import Host, detect
from numbakernels._codegen.numba_internals import compiler_lock
from numbakernels._codegen.types import Element

from ..support import run_python

STACK = re.compile(r"\b(sp|x29|rsp)\b")


def stack_accesses(assembly):
    """In the inner loop. x29 is an ordinary register, unless the function makes it the frame pointer."""
    ordinary = set() if re.search(r"(add|mov)\s+x29, sp", assembly) else {"x29"}
    return [line for line in inner_loop(assembly) if set(STACK.findall(line)) - ordinary]


@pytest.mark.parametrize(
    ("core", "isa", "instruction", "count"),
    [
        ("neoverse-n1", "neon", r"fmla v\d+\.4s, v\d+\.4s, v\d+\.s\[\d\]", 24),
        ("neoverse-v1", "neon", r"fmla v\d+\.4s, v\d+\.4s, v\d+\.s\[\d\]", 24),
        ("neoverse-v1", "sve", r"fmla z\d+\.s", 24),
        ("a64fx", "sve", r"fmla z\d+\.s", 24),
        ("skylake-avx512", "avx512", r"vfmadd\w+ .*zmm", 24),
        ("haswell", "avx2", r"vfmadd\w+ .*ymm", 12),
        ("x86-64", "generic", r"mulps .*xmm", 8),
    ],
)
def test_the_products_inner_loop(core, isa, instruction, count):
    loop = inner_loop(assembly := product_assembly(core, isa))
    assert [bool(re.match(instruction, line)) for line in products_in(loop)] == [True] * count
    assert not stack_accesses(assembly)


@pytest.mark.parametrize(
    ("core", "isa", "terms", "instruction", "count"),
    [
        ("cascadelake", "avx512", 4, r"vpdpbusd .*zmm", 24),
        ("cascadelake", "avx512", 2, r"vpdpwssd .*zmm", 24),
        ("alderlake", "avx2", 4, r"vpdpbusd .*ymm", 12),
        ("neoverse-n1", "neon", 4, r"sdot v\d+\.4s", 24),
        ("neoverse-v1", "sve", 4, r"sdot z\d+\.s", 24),
        ("skylake-avx512", "avx512", 2, r"vpmaddwd .*zmm", 24),
        ("haswell", "avx2", 2, r"vpmaddwd .*ymm", 12),
        ("x86-64", "generic", 2, r"pmaddwd .*xmm", 8),
        ("cortex-a72", "neon", 2, r"smlal2? v\d+\.4s", 48),
    ],
)
def test_the_inner_loop_for_small_integers(core, isa, terms, instruction, count):
    loop = inner_loop(assembly := product_assembly(core, isa, terms))
    assert [bool(re.match(instruction, line)) for line in products_in(loop)] == [True] * count
    assert terms == 2 or not stack_accesses(assembly)


def test_the_compiled_product_is_that_loop():
    rows, vectors = nk.info()["register_tile"]
    for variant in multiplier_variants(Element.of("f4"))[vectors - 1 :]:
        unit, machine = variant.unit(), machine_code.new_machine()
        with compiler_lock:
            assembly = machine.emit_assembly(machine_code.Compilation(unit.modules(), unit.symbol).optimised())
        assert len(products_in(inner_loop(assembly))) == rows * vectors or nk.info()["isa"] == "generic"
        assert not stack_accesses(assembly)


@pytest.mark.parametrize(
    ("host", "isa", "size"),
    [
        (CORES["haswell"].host, "avx2", 32),
        (CORES["skylake-avx512"].host._replace(triple="x86_64-pc-windows-msvc"), "avx512", 64),
        (Host(X86, frozenset({"avx2", "fma", "avx512f"}), 0), "avx2", 32),
        (Host(X86, frozenset({"avx"}), 0), "generic", 16),
        (Host("arm64-apple-darwin24.0.0", frozenset(), 0), "neon", 16),
        (Host("aarch64-pc-windows-msvc", frozenset({"sve"}), 0), "neon", 16),
        (CORES["neoverse-v1"].host, "neon", 16),
        (CORES["a64fx"].host, "sve", 64),
        (Host(ARM, frozenset(), 64), "neon", 16),
        (Host("riscv64-unknown-linux-gnu", frozenset({"v"}), 0), "generic", 16),
    ],
)
def test_default_path(host, isa, size):
    assert host.choose("")[:2] == (isa, size)


def test_a_missing_path_is_refused_with_a_message():
    source = "import numbakernels as nk, pytest; print(pytest.raises(ValueError, nk.conv1d, [1.0], [1.0]).value)"
    for isa in {"avx2", "avx512", "neon", "sve"} - set(detect().paths()):
        assert f"conv1d: NUMBAKERNELS_ISA='{isa}' is missing" in run_python(source, NUMBAKERNELS_ISA=isa).stdout
    for isa in {"avx2", "sve"} & set(detect().paths()):
        assert "Numba's target" in run_python(source, NUMBAKERNELS_ISA=isa, NUMBA_CPU_NAME="generic").stdout
