"""Time numbakernels beside its peers. A ratio is the peer's time over ours, so above 1 we win."""

import argparse
import csv
import statistics
import traceback
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch

import numbakernels as nk

from . import (
    cores,
    filter_suites,
    gradient_suites,
    imaging_suites,
    job_suites,
    network_size_suites,
    network_suites,
    node_suites,
    quantized_suites,
    recurrent_suites,
    region_suites,
    sampling_suites,
    shape_suites,
    startup_suites,
    suites,
    sweep,
    torch_suites,
    varying_suites,
)
from .timing import Row

SUITES = {
    name: getattr(module, name)
    for module, names in (
        (suites, "layers other_layers mended_layers ncnn plain_calls float64 pools im2col activations"),
        (suites, "sparse_layers sampling_cost dispatch tiny growth threads ctrl_c in_nopython"),
        (network_suites, "networks trained_networks normalised_networks"),
        (node_suites, "other_nodes"),
        (network_size_suites, "varying_networks ocr_pages varying_floats large_images deep_graphs"),
        (region_suites, "regions"),
        (quantized_suites, "quantized_layers quantized_networks dynamic_quantization"),
        (recurrent_suites, "recurrent_layers crnn"),
        (gradient_suites, "gradients pool_gradients"),
        (sampling_suites, "sampling_nodes flow_network"),
        (torch_suites, "torch_models torch_models_and_inductor"),
        (cores, "many_cores"),
        (varying_suites, "varying_layers varying_crops varying_objects"),
        (filter_suites, "filters blocks fft"),
        (shape_suites, "volumes dilated transposed awkward_layers awkward_pools"),
        (imaging_suites, "imaging distances spectral gaps long_lines awkward tiny_filters"),
        (job_suites, "jobs"),
        (startup_suites, "startup"),
        (sweep, "random_calls"),
    )
    for name in names.split()
}
_PART_OF_ANOTHER = {"torch_models"}


def _measure(name: str) -> Iterator[Row]:
    for row in SUITES[name]():
        assert torch.get_num_threads() == nk.info()["threads"]
        ratio = row.theirs / row.ours
        print(f"{row.work:24} {row.case:30} {row.ours * 1e3:9.3f} ms {ratio:6.2f} {row.peer:22} {row.note}", flush=True)
        yield row


def ratios_by_work(rows: list[Row]) -> dict[str, list[float]]:
    ratios = defaultdict(list)
    for row in rows:
        ratios[row.work].append(row.theirs / row.ours)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"default: all of {' '.join(SUITES)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--csv", type=Path, help="also write every row to this file")
    args = parser.parse_args()
    for name in set(args.suites) - SUITES.keys():
        parser.error(f"there is no suite {name}")
    torch.set_num_threads(args.threads)
    rows, failed = [], []
    # All the suites take half an hour, so one that fails or is interrupted must not lose the others' rows.
    for name in args.suites or [name for name in SUITES if name not in _PART_OF_ANOTHER]:
        try:
            with nk.options(threads=args.threads):
                rows += list(_measure(name))
        except Exception:
            traceback.print_exc()
            failed.append(name)
        if args.csv:
            with args.csv.open("w", newline="") as file:
                csv.writer(file).writerows([Row._fields, *rows])
    print(f"\n{'work':32} {'mean':>6} {'worst':>6}  within 10% ({args.threads} threads, {nk.info()['isa']})")
    for work, ratios in ratios_by_work(rows).items():
        close = f"{sum(ratio >= 1 / 1.1 for ratio in ratios)} of {len(ratios)}"
        print(f"{work:32} {statistics.geometric_mean(ratios):6.2f} {min(ratios):6.2f}  {close}")
    if failed:
        parser.exit(1, f"These suites failed: {' '.join(failed)}\n")


if __name__ == "__main__":
    main()
