"""The sizes in Arm Compute Library's test sets, from CSV files in the folder that ACL_SHAPES names."""

import csv
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..support import arrange, assert_close, check_conv, layout_of, restore, sample

pytestmark = pytest.mark.slow


def rows(name):
    path = Path(os.environ.get("ACL_SHAPES", ""), name)
    table = csv.DictReader(path.read_text().splitlines()) if path.exists() else []
    return [
        pytest.param(
            SimpleNamespace(**{key: int(text) if text.isdigit() else text for key, text in row.items()}),
            id=f"{i}-{row['set']}",
        )
        for i, row in enumerate(table)
    ]


def window(row):
    return {
        "stride": (row.stride_h, row.stride_w),
        "padding": ((row.pad_top, row.pad_bottom), (row.pad_left, row.pad_right)),
    }


@pytest.mark.parametrize("row", rows("acl_conv.csv"))
def test_conv(row):
    rng, settings = np.random.default_rng(0), window(row) | {"dilation": (row.dil_h, row.dil_w), "groups": row.groups}
    x, weight = (
        sample(rng, (row.n, row.c, row.h, row.w), "f4"),
        sample(rng, (row.k, row.c // row.groups, row.kh, row.kw), "f4"),
    )
    expected = reference.conv(x, weight, **settings)
    assert expected.shape[2:] == (row.out_h, row.out_w)
    for algorithm in ("winograd", "direct", "im2col", "depthwise"):
        for last in (False, True):
            try:
                check_conv(x, weight, settings, last, algorithm, expected=expected)
            except nk.UnsupportedError:
                assert algorithm in ("winograd", "depthwise")


@pytest.mark.parametrize("row", rows("acl_pool.csv"))
def test_pool(row):
    x, kind = (
        sample(np.random.default_rng(0), (row.n, row.c, row.h, row.w), "f4"),
        {"l2": "rms"}.get(row.kind, row.kind),
    )
    settings, rules = (
        window(row) | {"ceil_mode": row.ceil},
        {} if kind == "max" else {"count_include_pad": not row.exclude_padding},
    )
    expected = reference.pool(
        x, kind, reference.sliding_windows(x.shape[2:], (row.kh, row.kw), dilation=(1, 1), **settings), **rules
    )[0]
    for last in (False, True):
        function, args = getattr(nk, f"{kind}_pool2d"), (arrange(x, last), (row.kh, row.kw))
        given = settings | rules | {"layout": layout_of(2, last)}
        for algorithm, _ in nk.explain(function, *args, **given).costs:
            assert_close(restore(function(*args, **given, algorithm=algorithm), last), expected)
