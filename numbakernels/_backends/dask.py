"""Runs calls on Dask arrays. Each block of the result is an ordinary call on the input that its windows cover."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import tokenize

from .._lowering.registry import check_request
from .._operations.arguments import UnsupportedError
from .._operations.convolution import Convolution, ConvolutionArguments
from .._operations.dtypes import INT64
from .._operations.elementwise import ElementwiseArguments
from .._operations.geometry import CONSTANT, Axis, ceil_div, cell
from .._operations.pooling import PoolArguments, Pooling, Sliding
from .._operations.quantization import DequantizeArguments, QuantizeArguments
from .._runtime.decision import Decision
from .._runtime.view import View
from . import host
from .arrays import PYTHON_NUMBERS, as_array, as_arrays, check_chunk_sizes, is_lazy, is_on_device, kept_copy, views_of
from .halos import Blocks, Cut, Piece, as_task, without_empty_chunks

own_copy = host.own_copy


def _pieces(axis: Axis, chunks: tuple[int, ...]) -> Iterator[Piece]:
    """A block takes the windows that start in its chunk. The padding's windows join the outermost blocks."""
    firsts = {ceil_div(edge + axis.before, axis.stride) for edge in np.cumsum(chunks[:-1]).tolist()}
    inner = sorted(first for first in firsts if 0 < first < axis.out and cell(axis, first, 0) < axis.size)
    for first, end in itertools.pairwise([0, *inner, axis.out]):
        start, stop = cell(axis, first, 0), max(cell(axis, end - 1, axis.kernel - 1) + 1, 1)
        yield Piece.of(end - first, start, axis.size + axis.after if end == axis.out else stop, axis.size)


def _stand_in(array: da.Array) -> np.ndarray:
    """A NumPy array of the same shape and dtype that takes no memory, for checking the arguments."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def _with_stand_ins(operands: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in operands.items():
        check_chunk_sizes(name, value)
    return {name: _stand_in(value) if is_lazy(value) else value for name, value in operands.items()}


def _check_chunks(operands: Mapping[str, Any]) -> None:
    for name, value in operands.items():
        if is_lazy(value) and is_on_device(meta_from_array(value)):
            raise UnsupportedError(
                f"{name} is a Dask array of GPU chunks. Call this on each chunk with map_overlap or map_blocks."
            )


def _describe(checked: Any, operands: Mapping[str, Any], out: Any) -> Any:
    """The operation on the whole array, which need not fit in memory."""
    if out is not None:
        raise ValueError("out cannot be filled from a lazy Dask array. Use dask.array.store on the result.")
    stand_ins = _with_stand_ins(operands)
    operation = checked.describe(*views_of(stand_ins, as_arrays(stand_ins), None))
    check_request(type(operation), getattr(operation, "algorithm", "auto"))
    return operation


def _is_blockwise(checked: Any) -> bool:
    """Whether the call can run block by block. For any other, the whole input is computed first."""
    if isinstance(checked, PoolArguments):
        return isinstance(checked.windows, Sliding)
    return isinstance(checked, ConvolutionArguments)


def _blocks(checked: Any, operation: Convolution | Pooling, operands: Mapping[str, Any]) -> Blocks:
    x, mode = without_empty_chunks(operands["x"]), operation.geometry.mode
    axes = operation.geometry.axes[-checked.rank :]
    first = x.ndim - checked.rank - (not checked.channels_first and x.ndim > checked.rank)
    cuts = [Cut(list(_pieces(axis, x.chunks[first + i])), mode) for i, axis in enumerate(axes)]
    if "weight" not in operands or np.ndim(operands["weight"]) == checked.rank:
        return Blocks(x, first, cuts)
    # The layer mixes the channels, so a block needs them all.
    channel_axis = first - 1 if checked.channels_first else x.ndim - 1
    blocks = Blocks(x.rechunk({channel_axis: -1}), first, cuts)
    blocks.chunks[channel_axis] = (operation.y.shape[-4],)
    return blocks


def _for_block(checked: Any, pieces: list[Piece]) -> tuple[host.Check, tuple]:
    """The check and the arguments of the call on one block, which already holds any padding that is not constant."""
    padding = tuple(piece.pads for piece in pieces)
    if isinstance(checked, PoolArguments):
        assert isinstance(checked.windows, Sliding)
        return PoolArguments, checked._replace(windows=checked.windows._replace(padding=padding))
    padding = padding if checked.mode == CONSTANT else ((0, 0),) * checked.rank
    return ConvolutionArguments, checked._replace(padding=padding, mode=CONSTANT, prepacked=True)


class _Layer:
    """A convolution's own copy of its weights. The blocks in one process share their packed forms."""

    def __init__(self, weight: Any, bias: Any) -> None:
        self.weight = own_copy("weight", weight)
        self.bias = kept_copy("bias", bias, own_copy)
        self.constants: dict = {}

    def as_chunk(self, checked: ConvolutionArguments) -> da.Array:
        """As an array of one element it is one key of the graph, which all the blocks share.

        Other arguments may pack the same weights in another way, so they are part of the key.
        """
        holder = np.empty(1, object)
        holder[0] = self
        return da.from_array(holder, 1, name=f"numbakernels-layer-{tokenize(self.weight, self.bias, checked)}")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"constants": {}}  # they are packed for this CPU


def _convolve_block(
    checked: ConvolutionArguments, block: np.ndarray, pieces: list[Piece], holder: np.ndarray, residual: Any = None
) -> np.ndarray:
    (check, arguments), layer = _for_block(checked, pieces), holder.item()
    operands = {"x": block, "weight": layer.weight, "bias": layer.bias, "residual": None}
    if residual is not None:  # a first block that is all padding computes windows to spare
        shape = _describe(check(*arguments), operands, None).result.shape
        spare = [(0, 0 if size == 1 else wanted - size) for wanted, size in zip(shape, residual.shape, strict=True)]
        operands["residual"] = np.pad(as_array("residual", residual), spare)
    return host.run(check, arguments, operands, None, layer.constants)


def _residual_blocks(residual: Any, dtype: np.dtype, chunks: tuple[tuple[int, ...], ...]) -> da.Array:
    """An axis of size 1 stays one block, which Dask broadcasts."""
    if not is_lazy(residual):
        residual = np.array(as_array("residual", residual), dtype if residual.__class__ in PYTHON_NUMBERS else None)
    residual = da.asarray(residual[(*[None] * (len(chunks) - residual.ndim), ...)])
    for axis, sizes in enumerate(chunks):  # under query planning, a rechunking that takes several steps fails
        residual = residual.rechunk({axis: (1,) if residual.shape[axis] == 1 else sizes})
    return residual


def _convolve(checked: ConvolutionArguments, conv: Convolution, operands: Mapping[str, Any]) -> da.Array:
    blocks, dtype = _blocks(checked, conv, operands), conv.result.dtype
    others = [_Layer(operands["weight"], operands["bias"]).as_chunk(checked)]
    if operands["residual"] is not None:
        others.append(_residual_blocks(operands["residual"], dtype, tuple(blocks.chunks)))
    wide = checked._replace(headroom=2**31 if dtype == INT64 else 0)
    return blocks.map(functools.partial(_convolve_block, wide), dtype, *others)


def _map_block(checked: Any, block: np.ndarray) -> np.ndarray:
    return host.run(type(checked), checked, {"x": block}, None)


def _pool_block(checked: PoolArguments, block: np.ndarray, pieces: list[Piece]) -> Any:
    return host.run(*_for_block(checked, pieces), {"x": block}, None)


def _index_block(checked: PoolArguments, sizes: tuple[int, ...], block: np.ndarray, pieces: list[Piece]) -> np.ndarray:
    """Indices count through the whole plane, not the block's."""
    local = _pool_block(checked, block, pieces)[1]
    places = np.unravel_index(np.maximum(local, 0), [piece.stop - piece.start for piece in pieces])
    shifted = [place + piece.start for place, piece in zip(places, pieces, strict=True)]
    return np.where(local < 0, -1, np.ravel_multi_index(shifted, sizes))


def _pool(checked: PoolArguments, pool: Pooling, operands: Mapping[str, Any]) -> Any:
    blocks, plain = _blocks(checked, pool, operands), checked.reduction._replace(indices=False)
    values = blocks.map(functools.partial(_pool_block, checked._replace(reduction=plain)), pool.result.dtype)
    if not checked.reduction.indices:
        return values
    return values, blocks.map(functools.partial(_index_block, checked, pool.x.shape[-checked.rank :]), INT64)


def run(
    check: host.Check, arguments: tuple, operands: Mapping[str, Any], out: Any, constants: host.Constants = None
) -> Any:
    _check_chunks(operands)
    checked = check(*arguments)
    if isinstance(checked, ElementwiseArguments | QuantizeArguments | DequantizeArguments):
        x, dtype = operands["x"], _describe(checked, operands, out).result.dtype
        return x.map_blocks(as_task(functools.partial(_map_block, checked)), dtype=dtype)
    if not _is_blockwise(checked):
        return host.run(check, arguments, operands, out)
    operation = _describe(checked, operands, out)
    return (_convolve if isinstance(operation, Convolution) else _pool)(checked, operation, operands)


def explain(
    check: host.Check, arguments: tuple, operands: Mapping[str, Any], out: Any, constants: host.Constants
) -> Decision:
    """The Decision for the first block. Nothing is computed."""
    _check_chunks(operands)
    checked, stand_ins = check(*arguments), _with_stand_ins(operands)
    if not _is_blockwise(checked):
        return host.explain(check, arguments, stand_ins, out, None)
    operation = _describe(checked, operands, out)
    blocks = _blocks(checked, operation, operands)
    if stand_ins.get("residual") is not None:
        stand_ins["residual"] = np.zeros((), operation.result.dtype)
    x, *others = views_of(stand_ins, as_arrays(stand_ins), None)
    block = View.dense(x.buffer, [sizes[0] for sizes in blocks.input.chunks], x.dtype)
    first = _for_block(checked, [pieces[0] for pieces in blocks.pieces])[1]
    return host.decision_for(first, list(stand_ins), [block, *others])
