"""From a pool's arguments to its problem, and from there through the chosen task."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from .._operations import arguments, options
from .._operations.arrays import FLOAT64, INT64, Frame, Image, as_array, is_flipped, native, real_work_type
from .._operations.geometry import Axis, Geometry, has_empty_window, place_windows
from .._operations.options import Options
from .._operations.problem import Pooling, Reduction
from .._runtime import memory
from . import complex as complex_arrays
from .choice import Choice
from .convolution import ROUTES_KEPT, computed_in
from .registry import POOLING
from .shortcuts import Shortcuts, key_of

_REQUESTS = ("auto", *POOLING)
_MAX_COUNTED_CELLS = 2**62
_PLAIN_TYPES = frozenset([int, bool, str, type(None)])
_shortcuts = Shortcuts()


class Sliding(NamedTuple):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: arguments.Padding
    dilation: tuple[int, ...]
    ceil_mode: bool

    @classmethod
    def checked(
        cls, rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: Any = False
    ) -> "Sliding":
        kernel = arguments.per_axis("kernel_size", kernel_size, rank)
        return cls(
            kernel,
            kernel if stride is None else arguments.per_axis("stride", stride, rank),
            arguments.padding(padding, rank),
            arguments.per_axis("dilation", dilation, rank),
            arguments.flag("ceil_mode", ceil_mode),
        )

    def place(self, sizes: tuple[int, ...]) -> tuple[tuple[Axis, ...], bool]:
        """The axes, and whether their windows are uneven."""
        return place_windows(sizes, self.kernel, self.stride, self.dilation, self.padding, self.ceil_mode), False


class Adaptive(NamedTuple):
    counts: tuple[int | None, ...]

    @classmethod
    def checked(cls, rank: int, output_size: Any) -> "Adaptive":
        entries = arguments.entries("output_size", output_size, rank)
        return cls(tuple(None if entry is None else arguments.integer("output_size", entry) for entry in entries))

    def place(self, sizes: tuple[int, ...]) -> tuple[tuple[Axis, ...], bool]:
        pairs = [(size, count or size) for size, count in zip(sizes, self.counts, strict=True)]
        axes = tuple(Axis(size, count, max(size // count, 1), max(size // count, 1)) for size, count in pairs)
        return axes, any(size % count for size, count in pairs)


class Settings(NamedTuple):
    """Everything about a pool but its input."""

    rank: int
    channels_first: bool
    windows: Sliding | Adaptive
    reduction: Reduction
    algorithm: str

    @classmethod
    def checked(cls, kind: str, rank: int, layout: Any, nan_policy: Any, algorithm: Any, **given: Any) -> "Settings":
        """`given` holds the rest of a public function's arguments, by their names."""
        rules = {field: check(name, given.pop(name)) for name, (field, check) in _RULES.items() if name in given}
        rules["omit_nan"] = arguments.one_of("nan_policy", nan_policy, ("propagate", "omit")) == "omit"
        windows = Adaptive.checked(rank, **given) if "output_size" in given else Sliding.checked(rank, **given)
        return cls(
            *arguments.layout(layout, rank),
            windows,
            Reduction(kind, **rules),
            arguments.one_of("algorithm", algorithm, _REQUESTS),
        )


def _divisor(name: str, value: Any) -> int:
    if value is None:
        return 0
    if not (divisor := arguments.integer(name, value, -arguments.MAX_ARGUMENT)):
        raise ValueError(f"{name} must not be 0.")
    return divisor


def _power(name: str, value: Any) -> float:
    if (power := arguments.real(name, value)) <= 0:
        raise ValueError(f"{name} must be positive, got {value}.")
    return power


# By argument: the field of `Reduction`, and its check.
_RULES: dict[str, tuple[str, Callable[[str, Any], Any]]] = {
    "return_indices": ("indices", arguments.flag),
    "count_include_pad": ("count_padding", arguments.flag),
    "divisor_override": ("divisor", _divisor),
    "zero_point": ("zero_point", functools.partial(arguments.integer, low=-(2**63), high=2**64 - 1)),
    "norm_type": ("power", _power),
}


def _result_type(dtype: np.dtype, reduction: Reduction) -> np.dtype:
    if dtype.kind == "b" and not reduction.is_extreme:
        raise TypeError("x of dtype bool has max and min pooling only. Use .astype(np.float32).")
    if dtype.kind == "c" and reduction.kind != "avg":
        raise TypeError(f"x of dtype {dtype} has average pooling only. Use np.abs(x) or its parts.")
    if reduction.zero_point and dtype.kind not in "iu":
        raise ValueError(f"zero_point is for integers, got {reduction.zero_point} with x of dtype {dtype}.")
    if reduction.zero_point:
        arguments.integer(f"zero_point for {dtype}", reduction.zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return FLOAT64 if dtype.kind in "iu" and reduction.power else native(dtype)


def describe(settings: Settings, shape: tuple[int, ...], flipped: bool, dtype: np.dtype) -> tuple[Frame, Pooling]:
    reduction, dtype = settings.reduction, _result_type(dtype, settings.reduction)
    image = Image.of(shape, settings.rank, settings.channels_first, flipped, may_be_bare=settings.channels_first)
    axes, uneven = settings.windows.place(image.spatial)
    frame = image.frame(image.channels, tuple(axis.out for axis in axes), dtype, computed_in(dtype))
    empty = not uneven and any(map(has_empty_window, axes))
    if empty and dtype.kind != "f":
        raise ValueError(
            f"a window lies entirely outside the input, and {dtype} has no value for that. "
            "Use less padding or dilation, or a float dtype."
        )
    channels = image.channels * (2 if dtype.kind == "c" else 1)
    geometry = Geometry.of(math.prod(image.batch), channels, channels, image.planar, axes)
    if geometry.taps > _MAX_COUNTED_CELLS:
        raise ValueError(f"kernel_size may hold at most 2**62 cells, got {tuple(axis.kernel for axis in axes)}.")
    omit_nan, zero_point = reduction.omit_nan and dtype.kind in "fc", reduction.zero_point * reduction.count_padding
    reduction = reduction._replace(omit_nan=omit_nan, zero_point=zero_point)
    return frame, Pooling(geometry, reduction, real_work_type(dtype), uneven, empty)


@functools.lru_cache(ROUTES_KEPT)
def _route(current: Options, settings: Settings, *description: Any) -> tuple[Frame, Pooling, Choice]:
    frame, problem = describe(settings, *description)
    frame.check_size()
    return frame, problem, Choice(POOLING, problem, settings.algorithm, current)


def _run(choice: Choice, threads: int | None, x: np.ndarray, y: np.ndarray, indices: np.ndarray | None) -> None:
    if choice.wants_tuning:
        choice.tune(lambda candidate: candidate.step(threads, x, y, indices=indices))
    choice.best.step(threads, x, y, indices=indices)


def _run_complex(choice: Choice, problem: Pooling, threads: int | None, x: np.ndarray, y: np.ndarray) -> None:
    if problem.reduction.omit_nan:  # NaN in either part takes out the whole number
        x = np.where(np.isnan(x), x.dtype.type(complex(math.nan, math.nan)), x)
    geometry, parts = problem.geometry, memory.empty((2 * y.size,), problem.work)
    _run(choice, threads, complex_arrays.split(x, geometry, geometry.channels), parts, None)
    complex_arrays.join(parts, geometry, y)


def plain_key(given: dict[str, Any]) -> Hashable:
    """Unchecked arguments as a key, where equal ones are sure to mean the same."""
    kinds = tuple(map(type, given.values()))  # True equals 1, but is no kernel size
    return (*given.values(), kinds) if _PLAIN_TYPES.issuperset(kinds) else None


def pool(x: Any, out: Any, **given: Any) -> Any:
    key = (plain := plain_key(given)) and key_of(plain, x, None, out)
    if key and (y := _shortcuts.run(key, x, None, out)) is not None:
        return y
    settings, x, current = Settings.checked(**given), as_array("x", x), options.current.get()
    frame, problem, choice = _route(
        current, settings, x.shape, is_flipped(x, settings.rank, settings.channels_first), x.dtype
    )
    frame.check_out(out)
    choice.stop_if_explaining()
    y = frame.target(out, x)
    indices = memory.empty(y.shape, INT64) if settings.reduction.indices else None
    if y.size and y.dtype.kind == "c":
        _run_complex(choice, problem, current.threads, frame.dense(x), y)
    elif y.size:
        _run(choice, current.threads, frame.dense(x), y, indices)
        _shortcuts.learn(key if indices is None else None, frame, x, None, choice.best.step)
    values = frame.deliver(y, out)
    return values if indices is None else (values, frame._replace(dtype=INT64, work=INT64).deliver(indices, None))
