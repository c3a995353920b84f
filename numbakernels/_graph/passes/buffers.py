"""Packs the arrays between the steps into one arena. Two of them share bytes if they are never needed at once."""

from collections.abc import Iterable, Sequence

from ..._codegen.cpu import LINE_BYTES
from ..._operations.geometry import round_up


def share_buffers(sizes: Sequence[int], steps: Iterable[Iterable[int]]) -> tuple[dict[int, int], int]:
    """Given the buffers that each step touches: where each starts, and the arena's size.

    The largest are placed first, each in the lowest gap that the others leave during its life.
    """
    lives: dict[int, tuple[int, int]] = {}
    for step, touched in enumerate(steps):
        lives |= {buffer: (lives.get(buffer, (step,))[0], step) for buffer in touched}
    spans: dict[int, tuple[int, int]] = {}
    for buffer in sorted(lives, key=lambda buffer: -sizes[buffer]):
        (first, last), size, start = lives[buffer], round_up(sizes[buffer], LINE_BYTES), 0
        taken = [span for other, span in spans.items() if lives[other][0] <= last and first <= lives[other][1]]
        for other_start, other_stop in sorted(taken):
            if start + size <= other_start:
                break
            start = max(start, other_stop)
        spans[buffer] = start, start + size
    return {buffer: start for buffer, (start, _) in spans.items()}, max((stop for _, stop in spans.values()), default=0)
