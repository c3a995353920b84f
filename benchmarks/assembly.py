"""The matrix product's machine code for any CPU, compiled on this one, and llvm-mca's verdict on it.

Run `python -m benchmarks.assembly` for the share of the FMA peak in llvm-mca's models of Arm cores.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from numbakernels._codegen import cpu, machine_code
from numbakernels._codegen.job import JobType, numba_type
from numbakernels._codegen.numba_internals import target_context
from numbakernels._codegen.primitive import lowering
from numbakernels._codegen.types import Element
from numbakernels._microkernels.epilogue import Destination
from numbakernels._microkernels.matrix import KnownProduct, multiply_tile
from numbakernels._microkernels.shapes import Indexed, Matrix, TilePrefetches

ARM, X86 = "aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"
_AVX512 = frozenset({"avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl"})


class Core(NamedTuple):
    host: cpu.Host
    fma_bytes: int  # a cycle, from the vendor's guide


CORES = {
    "neoverse-n1": Core(cpu.Host(ARM, frozenset({"dotprod"}), 0), 32),
    "neoverse-v1": Core(cpu.Host(ARM, frozenset({"sve"}), 32), 64),
    "neoverse-v2": Core(cpu.Host(ARM, frozenset({"sve"}), 16), 64),
    "a64fx": Core(cpu.Host(ARM, frozenset({"sve"}), 64), 128),
    "cortex-a72": Core(cpu.Host(ARM, frozenset(), 0), 16),
    "x86-64": Core(cpu.Host(X86, frozenset(), 0), 0),
    "haswell": Core(cpu.Host(X86, frozenset({"avx2", "fma"}), 0), 64),
    "skylake-avx512": Core(cpu.Host(X86, _AVX512, 0), 128),
    "alderlake": Core(cpu.Host(X86, frozenset({"avx2", "fma", "avxvnni"}), 0), 64),
    "cascadelake": Core(cpu.Host(X86, _AVX512 | {"avx512vnni"}, 0), 128),
}


def _module(primitive: Callable[..., Any], kinds: list[Any]) -> ir.Module:
    context, module = target_context(), ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), list(map(context.get_value_type, kinds))), "tile")
    builder = ir.IRBuilder(function.append_basic_block())
    lowering(primitive)(context, builder, mock.Mock(args=kinds), function.args)
    builder.ret_void()
    return module


def product_assembly(core: str, isa: str = "", terms: int = 0) -> str:
    """Of float32, or of words that hold so many small integers."""
    host, element = CORES[core].host, Element.of(np.int32 if terms else np.float32)
    hints = Indexed, int, Matrix, int, TilePrefetches, Matrix, int, Destination
    arguments = [numba_type(hint, element) for hint in hints]
    cpu.vector_path.cache_clear()
    try:
        with mock.patch.object(cpu, "detect", lambda: host), mock.patch.dict("os.environ", NUMBAKERNELS_ISA=isa):
            known = {"known_vectors": cpu.vector_path().tile_vectors, "known_depth": 1, "known_terms": terms}
            module = _module(multiply_tile, [JobType(KnownProduct, element, known), *arguments])
    finally:
        cpu.vector_path.cache_clear()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(host.triple).create_target_machine(cpu=core)
    module.triple, module.data_layout = host.triple, str(machine.target_data)
    return machine.emit_assembly(machine_code.Compilation([str(module)], "tile", machine).optimised())


def products_in(loop: list[str]) -> list[str]:
    return [line for line in loop if re.match(r"fml[as]|fmad|vfmadd|mulps|vpdp|v?pmaddwd|sdot|smlal", line)]


def inner_loop(assembly: str) -> list[str]:
    """The instructions of the one-block loop that multiplies most."""
    assembly = assembly.replace("{vex}", "")
    loops = re.findall(
        r"^(\.?LBB\w+):.*\n((?:\s+[^\n]*\n)*?\s+(?:j\w+|b\.\w+|cbnz\s+\w+,)\s+\1)$", assembly, re.MULTILINE
    )
    bodies = [[" ".join(line.split()) for line in body.splitlines() if line.strip()[:1].isalpha()] for _, body in loops]
    return max(bodies, key=lambda body: len(products_in(body)))


def share_of_peak(mca: str, core: str, isa: str = "") -> float:
    loop, host = inner_loop(product_assembly(core, isa)), CORES[core].host
    command = [mca, f"-mtriple={host.triple}", f"-mcpu={core}", "-iterations=500"]
    report = subprocess.run(command, input="\n".join(loop), capture_output=True, text=True, check=True).stdout
    cycles = int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / 500
    return len(products_in(loop)) * host.choose(isa).vector_bytes / CORES[core].fma_bytes / cycles


def main() -> int:
    mca = next(
        filter(None, map(shutil.which, [*(f"llvm-mca-{version}" for version in range(30, 18, -1)), "llvm-mca"])), None
    )
    if mca is None:
        sys.exit("This needs llvm-mca 19 or later. On Debian: apt-get install llvm-19")
    print(f"{'core':14}{'path':18}share of the FMA peak (modelled)")
    for core in ("neoverse-n1", "neoverse-v1", "neoverse-v2"):
        _, *paths = CORES[core].host.paths()
        for isa in reversed(paths):
            print(f"{core:14}{isa + ' (default)' * (isa == paths[-1]):18}{share_of_peak(mca, core, isa):.0%}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
