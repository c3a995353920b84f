"""Finds the chains of steps that can run band by band: adjacent ones that agree on which axis of each buffer is cut."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..._runtime.view import Buffer, View
from .rows import Rule, is_elementwise, row_axis, rule_of
from .steps import Step

_RESIDUAL = "residual"


class Rows(NamedTuple):
    """A dense buffer as planes of `count` rows each, which are `stride` bytes long."""

    stride: int
    count: int  # type: ignore[assignment]

    @property
    def plane(self) -> int:
        return self.stride * self.count

    def first_of(self, view: View) -> int:
        return view.offset % self.plane // self.stride

    def are_those_of(self, view: View, axis: int) -> bool:
        """Whether each index of the view's axis stays within one of these rows, in whichever planes."""
        others = [each for each in range(view.ndim) if each != axis and view.strides[each] % self.plane]
        reaches, start = [(view.shape[each] - 1) * view.strides[each] for each in others], view.offset % self.stride
        low, high = start + sum(min(each, 0) for each in reaches), start + sum(max(each, 0) for each in reaches)
        is_within_plane = self.first_of(view) + view.shape[axis] <= self.count
        return view.strides[axis] == self.stride and is_within_plane and low >= 0 and high < self.stride


class Member(NamedTuple):
    """A step of a chain. Its inputs at the positions `cut` are read row by row, and the first of them by the `rule`."""

    step: Step
    axis: int
    rule: Rule
    cut: tuple[int, ...]

    @property
    def y(self) -> View:
        return self.step.outputs[0]

    def reads(self, rows: range) -> list[tuple[View, range]]:
        return [(self.step.inputs[i], rows if i else self.rule.needed(rows)) for i in self.cut]


class Chain(NamedTuple):
    first: int  # the position of its first step
    members: list[Member]
    rows: dict[Buffer, Rows]  # of the buffers that it writes


def _row_axes(steps: list[Step], by_images: bool) -> list[int | None]:
    """Layers know their axes. An element-wise step takes that of the steps around it, or else its outermost."""
    axes = [row_axis(step, by_images) for step in steps]
    strides: dict[Buffer, int] = {}
    for number in (
        *[i for i, axis in enumerate(axes) if axis is not None],
        *range(len(steps)),
        *range(len(steps))[::-1],
    ):
        step, y = steps[number], steps[number].outputs[0]
        views = [view for view in step.views if view.ndim == y.ndim and view.buffer.role == "temporary"]
        if axes[number] is None and is_elementwise(step):
            known = [axis for view in views for axis in range(y.ndim) if view.strides[axis] == strides.get(view.buffer)]
            axes[number] = max(known, key=y.shape.__getitem__, default=None)
        if (axis := axes[number]) is not None:
            strides |= {view.buffer: view.strides[axis] for view in views if view.buffer not in strides}
    for number, step in enumerate(steps):
        if axes[number] is None and is_elementwise(step):
            y = step.outputs[0]
            axes[number] = next((axis for axis in y.memory_order if y.shape[axis] > 1), None)
    return axes


def _member(step: Step, axis: int | None) -> Member | None:
    if axis is None or (rule := rule_of(step, axis)) is None:
        return None
    if is_elementwise(step):
        return Member(step, axis, rule, tuple(range(len(step.inputs))))
    inputs, cut = list(step.inputs), [0]
    if _RESIDUAL in step.operands and inputs[place := step.operands.index(_RESIDUAL)] is not None:
        inputs[place], cut = inputs[place].broadcast(step.outputs[0].shape), [0, place]
    return Member(step._replace(inputs=tuple(inputs), whole=step), axis, rule, tuple(cut))


def _rows_of(whole: View, stride: int) -> Rows | None:
    counts = [size for size, step in zip(whole.shape, whole.strides, strict=True) if step == stride]
    return Rows(stride, max(counts)) if counts else None


def _joins(member: Member, rows: Mapping[Buffer, Rows]) -> bool:
    """Whether the member reads and writes the chain's buffers by their rows."""
    views = [(view, i in member.cut) for i, view in enumerate(member.step.inputs) if view is not None]
    shared = [(view, is_cut) for view, is_cut in (*views, (member.y, True)) if view.buffer in rows]
    return all(is_cut and rows[view.buffer].are_those_of(view, member.axis) for view, is_cut in shared)


def chains_of(steps: list[Step], buffers: Mapping[Buffer, View], by_images: bool) -> Iterator[Chain]:
    chain = Chain(0, [], {})
    for number, member in enumerate(map(_member, steps, _row_axes(steps, by_images))):
        own = member and _rows_of(buffers[member.y.buffer], member.y.strides[member.axis])
        if member is None or own is None or not own.are_those_of(member.y, member.axis):
            yield chain
            chain = Chain(number + 1, [], {})
            continue
        if not _joins(member, chain.rows):
            yield chain
            chain = Chain(number, [], {})
        chain.members.append(member)
        chain.rows[member.y.buffer] = own
    yield chain
