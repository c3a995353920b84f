"""The command line: `python -m numbakernels info | warmup | bench`."""

import argparse
import os
import sys

from . import info
from ._cli import bench, bench_model, warmup


def _main() -> int:
    parser = argparse.ArgumentParser("python -m numbakernels")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the vector path, the threads and the cache")
    benching = commands.add_parser("bench", help="time an ONNX model, or else check and time each algorithm")
    benching.add_argument("model", nargs="?", metavar="MODEL.onnx")
    benching.add_argument("--size", action="append", default=[], metavar="AXIS=N", help="of a named axis; default: 1")
    warming = commands.add_parser("warmup", help="compile the kernels into the cache")
    warming.add_argument("dtypes", nargs="*", metavar="DTYPE", help=f"default: all of {' '.join(warmup.DTYPES)}")
    args = parser.parse_args()
    try:
        if args.command == "bench":
            return bench_model.run(args.model, args.size) if args.model else bench.run()
        if args.command == "warmup":
            return warmup.run(args.dtypes)
        print("\n".join(f"{name}: {value}" for name, value in info().items()))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, ImportError, MemoryError) as error:
        parser.exit(2, f"{error}\n")
    return 0


if __name__ == "__main__":
    sys.exit(_main())
