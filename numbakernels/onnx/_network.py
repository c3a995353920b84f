"""`load`, and the Network that it returns, which checks its inputs against the model and pickles as the model."""

from __future__ import annotations

import itertools
import os
import reprlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from .._api.network import MOST_TRACES, Network, unpickled
from .._api.public import public
from .._api.report import NetworkReport, StepReport
from .._backends.arrays import Traced, as_array
from .._graph import trees
from .._graph.trace import Call
from .._operations.arguments import show
from .._operations.dtypes import native
from ._analysis import check_support
from ._reading import Graph, Operator, Tensor, names_of, read, read_from_outside
from ._regions import Cutter, Flow, Region, Regions, Values, as_output

_PICKLE_VERSION = 1


def _fits(shape: tuple[int, ...], declared: tuple) -> bool:
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(size == wanted for size, wanted in pairs if type(wanted) is int)


@np.errstate(invalid="ignore")
def _in_dtype(numbers: Any, dtype: np.dtype) -> np.ndarray:
    """Python's numbers as an array. Floats become integers only if that changes none of them."""
    if (given := np.asarray(numbers)).dtype.kind != "f" or dtype.kind not in "biu":
        return np.asarray(numbers, dtype)
    return converted if np.array_equal(converted := given.astype(dtype), given) else given


def _checked_input(declared: Tensor, value: Any) -> Any:
    name, dtype, shape, containers = declared
    if containers:
        inner = declared._replace(containers=containers[1:])
        if containers[0] == "optional":
            return None if value is None else _checked_input(inner, value)
        if not isinstance(value, list | tuple):
            raise TypeError(f'the input "{name}" is a sequence, and must be a list of arrays, got {show(value)}.')
        return [_checked_input(inner._replace(shape=None), item) for item in value]  # models declare one for all
    if isinstance(value, list | tuple | int | float) and dtype is not None:
        value = _in_dtype(value, dtype)
    array: Any = value if isinstance(value, Traced) else as_array(f'the input "{name}"', value)
    if dtype is not None and array.dtype != dtype and native(array.dtype) != dtype:
        raise TypeError(f'the input "{name}" must have dtype {dtype}, got {array.dtype}. Use .astype().')
    if shape is not None and not _fits(array.shape, shape):
        raise ValueError(f'the input "{name}" must have shape {shape}, got {array.shape}.')
    return array


def _copied(value: Any) -> Any:
    return value if value is None or isinstance(value, Traced) else np.array(value, native(value.dtype), order="C")


def _checked_output(declared: Tensor, value: Any, is_fresh: bool) -> Any:
    """A value that no region has just made may be a view of an input, a constant or another output."""
    value = value if is_fresh else trees.mapped(_copied, as_output(declared.name, value))
    for array in trees.leaves(value):
        if array is not None and declared.dtype is not None and array.dtype != declared.dtype:
            message = f'the model declares its output "{declared.name}" as {declared.dtype}, but makes {array.dtype}.'
            raise ValueError(message)
    return value


class _Reporter:
    """Runs a model, and reports on each region and node that it meets. Those in a loop are listed once."""

    def __init__(self, network: LoadedNetwork, report_on: Callable[..., NetworkReport], is_timed: bool) -> None:
        self._network, self._report_on, self._is_timed = network, report_on, is_timed
        self._reports: dict[Any, NetworkReport] = {}

    def run_region(self, region: Region, arguments: list[Any]) -> Sequence[Any]:
        if region not in self._reports:
            self._reports[region] = self._report_on(region.number, *arguments)
        if len(region.final) == len(region.outputs):  # nothing reads them, so it need not run
            return [None] * len(region.outputs)
        return self._network.run_region(region, arguments)

    def run_untraced(self, operator: Operator, run: Callable[[], list[Any]]) -> list[Any]:
        start, results = time.perf_counter(), run()
        seconds, shape = time.perf_counter() - start, getattr(results[0], "shape", ())
        row = StepReport((operator.kind,), "between regions", shape, True, seconds if self._is_timed else None)
        self._reports.setdefault(operator.outputs, NetworkReport((row,), 0))
        return results

    def report(self, given: Values) -> NetworkReport:
        """The regions run one at a time, and share their buffers."""
        self._network.flow_for(given)[0].run(given, self)
        reports = self._reports.values()
        rows = tuple(row for report in reports for row in report.rows)
        buffer_bytes = max((report.buffer_bytes for report in reports), default=0)
        return NetworkReport(rows, buffer_bytes, uncompiled=next(filter(None, (r.uncompiled for r in reports)), None))


class LoadedNetwork(Network):
    def __init__(self, source: Any, outputs: Sequence[str] | None = None) -> None:
        self._model = model = read(source, outputs)
        check_support(model)
        self._declared = {tensor.name: tensor for tensor in (*model.inputs, *model.optional_inputs)}
        self._positional = names_of(model.inputs)
        self._required = set(self._positional).intersection(read_from_outside(model.operators, names_of(model.outputs)))
        self._absent = {tensor.name: None for tensor in model.inputs if tensor.containers[:1] == ("optional",)}
        self._regions = Regions()
        self._flows: dict[frozenset[str], tuple[Flow, list[bool]]] = {}
        super().__init__(self._regions)
        self.__name__ = model.parsed.proto.graph.name or "model"
        self.flow_for(dict.fromkeys(self._positional))

    def flow_for(self, given: Values) -> tuple[Flow, list[bool]]:
        """The model as it is cut for these inputs, since an input that is left to its default is a constant.

        With it comes whether each output is an array that a region makes for it alone.
        """
        if (known := self._flows.get(key := frozenset(given))) is None:
            model, inputs = self._model, [self._declared[name] for name in given]
            flow = Cutter(model, inputs, self._regions).flow(Graph(inputs, model.outputs, model.operators), True)
            known = self._flows[key] = flow, flow.fresh_outputs()
            self._most_traces = MOST_TRACES * len(self._regions.by_number)
        return known

    def _given(self, args: tuple, keywords: dict[str, Any]) -> Values:
        names = self._positional
        given = dict(zip(names, args, strict=False)) | keywords
        is_each_once, given = len(args) + len(keywords) == len(given), self._absent | given
        if not is_each_once or not self._required <= given.keys() <= self._declared.keys():
            optional = names_of(self._model.optional_inputs)
            by_position = [f"{len(args)} by position"] * bool(args)
            got = ", ".join([*by_position, *(f'"{name}"' for name in keywords)]) or "none"
            by_name = f" and by name {reprlib.repr(optional)}" if optional else ""
            raise TypeError(f"the model takes the inputs {names}{by_name}, got {got}.")
        return {name: _checked_input(self._declared[name], value) for name, value in given.items()}

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        flow, are_fresh = self.flow_for(given := self._given(args, keywords))
        results = tuple(map(_checked_output, self._model.outputs, flow.run(given, self), are_fresh))
        return results if len(results) > 1 else results[0]

    def run_region(self, region: Region, arguments: list[Any]) -> Sequence[Any]:
        return super().__call__(region.number, *arguments)

    def run_untraced(self, operator: Operator, run: Callable[[], list[Any]]) -> list[Any]:
        return run()

    def _explain(self, /, *args: Any, **keywords: Any) -> NetworkReport:
        return _Reporter(self, super()._explain, is_timed=False).report(self._given(args, keywords))

    def _compare(self, /, *args: Any, **keywords: Any) -> NetworkReport:
        return _Reporter(self, super()._compare, is_timed=True).report(self._given(args, keywords))

    def _free_extents(self, given: tuple[tuple, dict[str, Any]], call: Call) -> list[bool]:
        """An extent that the model declares has been checked, and never varies."""
        (number, *arguments), free = given[0], []
        for name, argument in itertools.zip_longest(self._regions.by_number[number].reads, arguments):
            tensor = self._declared.get(name)
            for array in (leaf for leaf in trees.leaves(argument) if not trees.is_plain(leaf)):
                declared = tensor.shape if tensor and not tensor.containers else None
                free += [True] * array.ndim if declared is None else [type(size) is not int for size in declared]
        return free

    def __reduce__(self) -> tuple:
        return _from_pickle, (_PICKLE_VERSION, self._token, self._model.parsed.serialized())


def _from_pickle(version: int, *state: Any) -> Network:
    """Stored pickles refer to this function by name, so it must not be moved or renamed."""
    if version > _PICKLE_VERSION:
        raise ValueError(
            f"Network: this pickle has format {version}, and this release reads up to {_PICKLE_VERSION}. "
            "Upgrade numbakernels."
        )
    token, model = state
    return unpickled(token, lambda: LoadedNetwork(model))


@public
def load(model: str | os.PathLike[str] | bytes | onnx.ModelProto, outputs: Sequence[str] | None = None) -> Network:
    """Load an ONNX model of opset 9 or later.

    Operators of custom domains, and those on strings, raise `UnsupportedError`.

    Parameters
    ----------
    model : path, bytes or ModelProto
        A model with external data must be given by its path.
    outputs : list of str, optional
        The names of the values to give in place of the model's outputs. Nodes that they do not need are dropped.

    Returns
    -------
    Network
        It takes the model's inputs by position or by name, and gives its output, or a tuple of several.
        An input that has a default may be given by name. A sequence is a list, and an empty optional is None.

    Examples
    --------
    >>> import onnx.parser
    >>> text = '<ir_version: 9, opset_import: ["": 17]> relu (float[N] x) => (float[N] y) { y = Relu(x) }'
    >>> model = nk.onnx.load(onnx.parser.parse_model(text))
    >>> model(np.float32([-1, 2]))
    array([0., 2.], dtype=float32)
    """
    return LoadedNetwork(model, outputs)
