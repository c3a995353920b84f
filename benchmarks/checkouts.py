"""Time this checkout's layers beside another's, such as a release's: `python -m benchmarks.checkouts ../release`.

It finds differences of a few percent, for which asv is too noisy. A ratio is our time over the other's.
"""

import argparse
import functools
import multiprocessing
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from .timing import one_turn

PROCESSES, ROUNDS = 3, 5  # where a process's arrays happen to lie sways all its times, so each side has several
CALLS = ("plan", "plain", "input gradient", "weight gradient", "GPU plan")
_QUEUED = 10  # calls on the GPU, back to back


def _use_checkout(path: str) -> None:
    """The package must not be imported before this, so the functions below import it themselves."""
    sys.path.insert(0, path)


def _labels(groups: list[str]) -> list[str]:
    from .tracked.workloads import LAYERS

    return [label for label, layer in LAYERS.items() if layer.group in groups]


@functools.lru_cache(maxsize=1)
def _call(label: str, layout: str, kind: str) -> Callable[[], Any]:
    import numbakernels as nk

    from .tracked.workloads import LAYERS, in_layout

    layer = LAYERS[label]._replace(n=64) if kind == "GPU plan" else LAYERS[label]
    (x, weight), settings = layer.arrays(), layer.settings | {"layout": layout}
    x, plan = in_layout(x, layout), nk.ConvPlan(weight, **settings)
    if kind == "GPU plan":
        import cupy

        x = cupy.asarray(x)
        return lambda: ([plan(x).size for _ in range(_QUEUED)], cupy.cuda.Device().synchronize())
    y = plan(x)
    return {
        "plan": lambda: plan(x),
        "plain": lambda: nk.conv2d(x, weight, **settings),
        "input gradient": lambda: nk.grad.conv2d_input(x.shape, weight, y, **settings),
        "weight gradient": lambda: nk.grad.conv2d_weight(x, weight.shape, y, **settings),
    }[kind]


def _warm_up(*case: str) -> None:
    _call(*case)()


def _seconds(*case: str) -> float:
    return one_turn(_call(*case))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.checkouts", description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--groups", nargs="+", default=["3x3"], help="of tracked/shapes/layers.csv")
    parser.add_argument("--calls", nargs="+", default=["plan"], choices=CALLS)
    args, context, ratios = parser.parse_args(), multiprocessing.get_context("spawn"), defaultdict(list)
    paths = [str(Path(__file__).parents[1]), str(args.other.resolve())] * PROCESSES
    pools = [ProcessPoolExecutor(1, context, _use_checkout, (path,)) for path in paths]
    for kind in args.calls:
        for layout in "NCHW", "NHWC":
            for label in pools[0].submit(_labels, args.groups).result():
                for done in [pool.submit(_warm_up, label, layout, kind) for pool in pools]:
                    done.result()
                times = [pool.submit(_seconds, label, layout, kind).result() for pool in pools * ROUNDS]
                ratio = statistics.median(ours / theirs for ours, theirs in zip(times[::2], times[1::2], strict=True))
                ratios[kind, layout].append(ratio)
                print(
                    f"{kind:16}{layout:6}{label:32}{statistics.median(times[::2]) * 1e3:9.3f} ms{ratio:7.3f}",
                    flush=True,
                )
    for (kind, layout), values in ratios.items():
        print(f"{kind:16}{layout:6}mean {statistics.geometric_mean(values):.3f}, worst {max(values):.3f}")


if __name__ == "__main__":
    main()
