"""Sets up a job to *requantise*: to scale a layer's integer sums to steps of its quantised result, and round them."""

from collections.abc import Iterator

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.chain import chain_table, register_elements, run_chain, variables_of
from ..._microkernels.requantization import scatter_requantized
from ..._microkernels.window import Requantizer, Window
from ..._operations.chain import in_turn
from ..._operations.convolution import Convolution
from ..._operations.dtypes import FLOAT32, value_range
from ..._operations.quantization import Addition, Affine, Requantization, quantizing
from ..._runtime.program import Scratch
from ..._runtime.view import View
from ..window import access_to, converter_for, is_native

_FLOAT, _BYTE = Element.of(FLOAT32), Element.of(np.uint8)


def _in_steps(low: float, high: float, output: Affine) -> list[float]:
    """The bounds of a clamp in steps from the zero point, limited to what the result's dtype holds."""
    lowest, highest = (limit - output.zero_point for limit in value_range(output.dtype))
    return np.clip([low / output.scale, high / output.scale], lowest, highest).tolist()


def _adding(addition: Addition, own: Affine) -> dict[str, float]:
    residual, low, high, output = addition
    flip = 128 if residual.dtype.kind == "i" else 0
    return dict(
        zip(("sum_low", "sum_high"), _in_steps(low, high, output), strict=True),
        own_factor=own.scale / output.scale,
        residual_factor=residual.scale / output.scale,
        residual_flip=flip,
        residual_zero=residual.zero_point + flip,
        zero_point=output.zero_point,
    )


def requantizer_of(epilogue: Requantization, in_place: bool) -> Requantizer:
    scaling, (low, high, chain), output, addition = epilogue
    if output is None or chain:
        return Requantizer(scaling, in_place, 1, low, high)
    low, high = _in_steps(low, high, output)
    numbers = Requantizer(scaling, in_place, output.scale, low, high, output.zero_point)
    return numbers._replace(**_adding(addition, output)) if addition else numbers  # type: ignore[arg-type]


def _as_unsigned(view: View) -> View:
    return view._replace(dtype=_BYTE.stored)


def add_requantization(job: Window, conv: Convolution, epilogue: Requantization) -> None:
    """A chain works on floats, so if there is one, links are appended to it that quantise its result."""
    output, chain = epilogue.output, epilogue.activation.chain
    to_bytes = output is not None and not chain
    if chain and output:
        chain = in_turn(chain, quantizing(output))
    element, y = (_BYTE, _as_unsigned(conv.y)) if to_bytes else (_FLOAT, conv.y)
    residual = conv.residual and _as_unsigned(conv.residual)
    in_place = all(is_native(view, element.stored, conv.geometry.planar) for view in (y, residual) if view)
    job.requantizer = requantizer_of(epilogue, in_place)
    job.writer = access_to(y, element, natively=False, writes=True)
    job.residual_reader = access_to(residual, element, in_place)
    job.scatter_converted = Variant.of(scatter_requantized, _FLOAT, to_bytes=to_bytes, adds=residual is not None)
    job.chain, job.chain_length, job.registers = chain_table(chain), len(chain), Scratch(register_elements(chain))
    job.run_chain, job.variables = Variant.of(run_chain, _FLOAT) if chain else None, variables_of(chain)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.itemsize == 1 and dtype.kind != "b":
        for to_bytes, adds in (False, False), (True, False), (True, True):
            yield Variant.of(scatter_requantized, _FLOAT, to_bytes=to_bytes, adds=adds)
        yield from (Variant.of(run_chain, _FLOAT), converter_for(_BYTE, _BYTE.stored, writes=True))
