"""From an Operation to a Program: choose a row of the registry for its size class, and let that add its steps."""

import dataclasses
from typing import Any

from .._algorithms.gemm.sparse import plan as sparse
from .._algorithms.offer import Offer
from .._operations.convolution import Convolution
from .._operations.dtypes import INT64
from .._operations.geometry import Axis
from .._operations.image import check_size
from .._operations.options import Options
from .._operations.pooling import Pooling
from .._runtime.decision import Decision
from .._runtime.nested import converted
from .._runtime.program import Builder, Program
from .._runtime.sizes import pinned, representative
from .._runtime.threads import default_threads
from .._runtime.view import View
from .choice import Candidate, Surveyor, passes_on
from .registry import REWRITES, check_request, kernels_for
from .rows import Kernel, Rewrite


def _outgrows_its_class(operation: Any) -> bool:
    """Whether an extent exceeds its value for the representative shape, from which plans size their scratch.

    A derived extent need not grow with the input: under "same" padding, a smaller image can have a longer phase.
    Each comparison also records a guard, which keeps a later shape that outgrows the class from using this Program.
    """
    extents: list[int] = []
    converted(operation, View, lambda view: extents.extend(view.shape))
    converted(operation, Axis, lambda axis: extents.extend((axis.size, axis.out)))
    return any(size > representative(size) for size in extents)


class _Lowering:
    """Adds operations to a builder. It keeps the decision and the count of rivals of the first that has a choice."""

    def __init__(self, builder: Builder, options: Options, place: int) -> None:
        self._builder, self._options, self._place = builder, options, place
        self._surveyor = Surveyor(kernels_for, REWRITES, options)
        self.decision: Decision | None = None
        self.rivals = 1

    def add(self, operation: Any) -> None:
        for row in REWRITES:
            is_required = not row.algorithms and row.operation is type(operation)
            if is_required and not row.declines(operation, self._options):
                for part in row.parts(self._builder, operation):
                    self.add(part)
                return
        check_request(type(operation), getattr(operation, "algorithm", "auto"))
        self._add_chosen(operation, None, None)

    def _choose(self, operation: Any, within: Rewrite | None, like: Candidate | None) -> Candidate:
        """Chooses for the representative shape. If that choice declines this very shape, it chooses again for that."""
        place, survey = 0 if within else self._place, self._surveyor.survey(representative(operation), within)
        chosen = survey.pick(place, like) if survey.eligible() else None
        if chosen is None or chosen.row.declines(operation, self._options):
            survey = self._surveyor.survey(pinned(operation), within)
            chosen = survey.pick(place, like)
        if self.decision is None:
            self.decision, self.rivals = survey.decision(chosen), len(survey.rivals())
        return chosen

    def _add_chosen(self, operation: Any, within: Rewrite | None, like: Candidate | None) -> None:
        if _outgrows_its_class(operation):
            operation = pinned(operation)
        row, _, offer = chosen = self._choose(operation, within, like)
        if not operation.y.size:
            return
        if not isinstance(row, Rewrite):
            return self._add_kernel(row, operation, offer)
        for part in row.parts(self._builder, operation):
            self._add_chosen(part, row, chosen if passes_on(row, part) else None)

    def _add_kernel(self, row: Kernel, operation: Any, offer: Offer) -> None:
        """A convolution that would gain by skipping zeros gets both sets of tasks, and each call's input picks one."""
        builder, is_convolution = self._builder, type(operation) is Convolution
        if not is_convolution or (zeros := sparse.least_zeros(operation, offer.cycles, self._options)) is None:
            return row.plan.bind(builder, operation, offer)
        assert self.decision is not None
        self.decision = dataclasses.replace(self.decision, skips_zeros_from=zeros)
        is_sparse, is_dense = sparse.add_sampling(builder, operation, zeros)
        with builder.only_if(is_sparse):
            sparse.bind(builder, operation)
        with builder.only_if(is_dense):
            row.plan.bind(builder, operation, offer)


def lower(operation: Any, inputs: int, options: Options, place: int = 0) -> Program:
    """The Program for the offer in this `place` by cost, where 0 is the cheapest. Nothing is compiled."""
    result = operation.result
    check_size(result)
    builder = Builder(inputs, options.threads or default_threads(), getattr(operation, "prepacked", False))
    lowering = _Lowering(builder, options, place)
    lowering.add(operation)
    has_indices = isinstance(operation, Pooling) and operation.reduction.indices
    outputs = (result, result._replace(dtype=INT64)) if has_indices else (result,)
    decision = lowering.decision or Decision("numpy", costs={("numpy", None): 0})
    return builder.program(*outputs, decision=decision, rivals=lowering.rivals)
