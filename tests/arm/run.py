"""Runs tests/arm/cases.py on Arm's vector paths: natively where the host has them, else under qemu."""

import argparse
import ast
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from numbakernels._codegen.cpu import detect

ROOT = Path(__file__).parents[2]
CASES = "tests/arm/cases.py"
EMULATOR = Path(os.environ.get("ARM_EMULATOR", ROOT / ".arm")).absolute()
# Bytes in a vector. "neon80" is NEON as in Armv8.0, without dot products.
TARGETS = {"neon": 16, "neon80": 16, "sve128": 16, "sve256": 32, "sve512": 64}


def is_native(target):
    host, isa = detect(), target.rstrip("0123456789")
    return isa in host.paths() and host.choose(isa).vector_bytes == TARGETS[target]


def shares(count):
    """The cases of the commonest dtypes, dealt out among so many targets."""
    functions = [node.name for node in ast.parse((ROOT / CASES).read_text()).body if isinstance(node, ast.FunctionDef)]
    check_of_target, *names = [name for name in functions if name.startswith("test_") and "other_dtypes" not in name]
    return [[f"{CASES}::{name}" for name in (check_of_target, *names[first::count])] for first in range(count)]


def run(target, cases):
    """The SVE lengths share one cache directory and one Numba target, so stale code would show."""
    isa, python = target.rstrip("0123456789"), sys.executable
    environment = {"NUMBAKERNELS_ISA": isa, "EXPECTED_LANES": str(TARGETS[target] // 4), "OPENBLAS_NUM_THREADS": "1"}
    if not is_native(target):
        python, sve = EMULATOR / "bin/python", isa == "sve"
        environment |= {
            "QEMU_CPU": f"max,{target}=on" if sve else "neoverse-n1",
            "NUMBA_CPU_NAME": "neoverse-v1" if sve else "neoverse-n1" if target == "neon" else "cortex-a72",
            "NUMBA_CPU_FEATURES": "+sve" if sve else "+dotprod" if target == "neon" else "",
            "OPENBLAS_CORETYPE": "ARMV8",
            "NUMBAKERNELS_CACHE_DIR": str(EMULATOR / "cache"),
        }
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *cases]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(f"== {target} ({'native' if is_native(target) else 'emulated'})\n{result.stdout}", flush=True)
    return result.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=TARGETS)
    parser.add_argument("--slice", action="store_true", help="the commonest dtypes only, and each case on one target")
    args = parser.parse_args()
    targets = args.targets
    if "neon" in detect().paths():
        targets = list(filter(is_native, targets))
        print("This CPU runs:", *targets)
    elif not (EMULATOR / "bin/python").exists():
        subprocess.run(["sh", Path(__file__).with_name("emulator.sh"), EMULATOR, sys.executable], check=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return any(list(pool.map(run, targets, shares(len(targets)) if args.slice else [[CASES]] * len(targets))))


if __name__ == "__main__":
    sys.exit(main())
