"""Runs chains of steps band by band, where their arrays are too large for the caches.

A step computes a band of rows when a later step needs it. An array that only the chain uses is never whole: its buffer
is a *window* that holds the rows still needed. When the window is full, those rows are carried over to a new one.
The bands follow from the shapes alone, so the bits do not depend on the threads.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..._operations.geometry import ceil_div
from ..._runtime.view import Buffer, View
from ..nodes import along
from .chains import Chain, Member, Rows, chains_of
from .scheduler import Schedule
from .steps import Step, copy_step

LARGE_BYTES = 128 << 20  # Cutting bands takes some tenths of a second for each shape, which less work does not repay.
BAND_BYTES = 8 << 20  # about the most that a band of a chain's largest result takes
_BAND_OVER_WEIGHTS = 4  # Each band reads all its step's weights, so it should have about so many times their bytes.
MOST_OF_THE_MEMORY = 3 / 4  # Bands that need more than this share of the whole arrays' memory only cost time.
TILE_ROWS = 12  # a multiple of the height of each of Winograd's usual tiles


class _Progress:
    """How far one member has come. Its next band is from `done` to `stop`, and the later ones have `height` rows."""

    def __init__(self, member: Member, unit: int, bands: int) -> None:
        self.member, self.count = member, member.y.shape[member.axis]
        weights = sum(view.nbytes for i, view in enumerate(member.step.inputs) if view and i not in member.cut)
        rows = max(self.count // bands, _BAND_OVER_WEIGHTS * weights * self.count // member.y.nbytes)
        self.height = unit << max((rows // unit).bit_length() - 1, 0)  # rounded down to a power of two of units
        self.done, self.stop, self.has_reader = 0, self.height, False
        self.sources: dict[Buffer, list[_Progress]] = {}  # the earlier members that write what it reads

    @property
    def band(self) -> range:
        return range(self.done, min(self.stop, self.count))

    def advance(self) -> None:
        self.done, self.stop = self.band.stop, self.stop + self.height


class _Band(NamedTuple):
    """`live` holds the rows of its buffer that are written and still needed when the band starts."""

    member: Member
    rows: range
    live: range


class _Order:
    """Orders a chain's bands, so that each is computed just before it is needed. Only it uses the `inner` buffers."""

    def __init__(self, chain: Chain, inner: set[Buffer]) -> None:
        self._rows, self._inner = chain.rows, inner
        has_tiles = any(each.axis in (each.step.spatial_axes or ())[-2:] for each in chain.members)
        # All the members have about as many bands, so that none runs far ahead and leaves many rows waiting.
        bands = ceil_div(max(each.y.nbytes for each in chain.members), BAND_BYTES)
        self._all = [_Progress(member, TILE_ROWS if has_tiles else 1, bands) for member in chain.members]
        self._writers: dict[Buffer, list[_Progress]] = defaultdict(list)
        self._readers: dict[Buffer, list[_Progress]] = defaultdict(list)
        for each in self._all:
            for view, _ in each.member.reads(each.band):
                each.sources[view.buffer] = self._writers[view.buffer].copy()
                self._readers[view.buffer].append(each)
            self._writers[each.member.y.buffer].append(each)
        for each in reversed(self._all):  # A writer's bands should end where its reader's needs do.
            for writer, rows in self._demands(each):
                if not writer.has_reader and rows > 0:
                    writer.stop, writer.has_reader = (rows - 1) % writer.height + 1, True

    def _demands(self, reader: _Progress) -> Iterator[tuple[_Progress, int]]:
        """How many rows each writer must have done before the reader's next band."""
        for view, rows in reader.member.reads(reader.band):
            for writer in reader.sources[view.buffer]:
                first_of = self._rows[view.buffer].first_of
                yield writer, min(first_of(view) + rows.stop - first_of(writer.member.y), writer.count)

    def _live(self, buffer: Buffer) -> range:
        """From the first row that a band will yet read or write, to the last that is written. It may be empty."""
        first_of, writers = self._rows[buffer].first_of, self._writers[buffer]
        readers = [each for each in self._readers[buffer] if each.band]
        reads = [read for each in readers for read in each.member.reads(each.band) if read[0].buffer == buffer]
        starts = [first_of(view) + rows.start for view, rows in reads]
        starts += [first_of(each.member.y) + each.done for each in writers if each.band]
        return range(
            min(starts), max((first_of(each.member.y) + each.done for each in writers if each.done), default=0)
        )

    def __iter__(self) -> Iterator[_Band]:
        """The members whose results outlive the chain take turns. It does not recurse, since a chain can be deep."""
        sinks = [each for each in self._all if each.member.y.buffer not in self._inner]
        while sinks := [each for each in sinks if each.band]:
            sink = min(sinks, key=lambda each: each.done / each.count)
            wanted = [(sink, sink.band.stop)]
            while wanted:
                progress, rows = wanted[-1]
                if progress.done >= rows:
                    wanted.pop()
                elif lacking := [(writer, rows) for writer, rows in self._demands(progress) if writer.done < rows]:
                    wanted += lacking
                else:
                    buffer = progress.member.y.buffer
                    yield _Band(
                        progress.member, progress.band, self._live(buffer) if buffer in self._inner else range(0)
                    )
                    progress.advance()


class _Window:
    """The part of an inner buffer that is stored: `capacity` rows of each plane, from row `top` on.

    Its steps are kept in lists, one for each band. `last_use` is the list of the latest band that used the window.
    """

    def __init__(self, whole: View, rows: Rows, bands: list[_Band], temporary: Callable[..., View]) -> None:
        """There is room for the live rows twice, so that no row is carried over much more than once."""
        self._rows, self._top, self._temporary, self.last_use = rows, 0, temporary, list[Step]()
        spans = [max(self._stop_of(band), band.live.stop) - band.live.start for band in bands]
        self._capacity = min(max(spans, default=0) + max((len(band.live) for band in bands), default=0), rows.count)
        shape = whole.nbytes // rows.plane, self._capacity, rows.stride // whole.dtype.itemsize
        self._stored = temporary(shape, whole.dtype)

    def _stop_of(self, band: _Band) -> int:
        return self._rows.first_of(band.member.y) + band.rows.stop

    def make_room(self, band: _Band, whole: Step) -> list[Step]:
        """A full window gives way to a new one. In between only the live rows are kept, so others can use its bytes."""
        if self._stop_of(band) - self._top <= self._capacity:
            return []
        first, count, self._top = band.live.start - self._top, len(band.live), band.live.start
        old, self._stored = self._stored, self._temporary(self._stored.shape, self._stored.dtype)
        if not count:
            return []
        live = old.sliced(slice(first, first + count), slice(None))
        carried = self._temporary(live.shape, live.dtype)
        self.last_use.append(copy_step(live, carried)._replace(whole=whole))
        return [copy_step(carried, self._stored.sliced(slice(count), slice(None)))._replace(whole=whole)]

    def within(self, view: View, axis: int) -> View:
        """A view of some rows of the whole buffer, moved to where the window now stores them."""
        plane, stored_plane = self._rows.plane, self._capacity * self._rows.stride
        planes, rest = divmod(view.offset, plane)
        strides = [stride if stride % plane else stride // plane * stored_plane for stride in view.strides]
        strides[axis] = view.strides[axis]
        offset = planes * stored_plane + rest - self._top * self._rows.stride
        return view._replace(buffer=self._stored.buffer, strides=tuple(strides), offset=offset)


def _steps_of(band: _Band, windows: dict[Buffer, _Window]) -> list[Step]:
    member, whole = band.member, band.member.step.whole or band.member.step
    steps = windows[member.y.buffer].make_room(band, whole) if member.y.buffer in windows else []

    def part(view: View, rows: range) -> View:
        view = view.sliced(*along(member.axis, view.ndim, slice(rows.start, rows.stop)))
        if (window := windows.get(view.buffer)) is None:
            return view
        window.last_use = steps
        return window.within(view, member.axis)

    inputs = list(member.step.inputs)
    for position, (view, rows) in zip(member.cut, member.reads(band.rows), strict=True):
        inputs[position] = part(view, rows)
    arguments, y = member.rule.arguments(band.rows), part(member.y, band.rows)
    steps.append(member.step._replace(inputs=tuple(inputs), outputs=(y,), arguments=arguments, whole=whole))
    return steps


def _is_large(view: View) -> bool:
    return view.buffer.role == "temporary" and view.nbytes > LARGE_BYTES


def _trimmed(chain: Chain, buffers: dict[Buffer, View]) -> Chain:
    """The chain from its first step on a large array to its last."""
    are_large = [any(_is_large(buffers.get(view.buffer, view)) for view in each.step.views) for each in chain.members]
    if not (places := [place for place, is_large in enumerate(are_large) if is_large]):
        return chain._replace(members=[])
    return Chain(chain.first + places[0], chain.members[places[0] : places[-1] + 1], chain.rows)


def _has_small_images(steps: list[Step]) -> bool:
    """Whether the layers' arrays are large only for their batches. Whole images are then the better bands."""
    layers = [step for step in steps if step.spatial_axes]
    images = [(view, len(step.spatial_axes or ())) for step in layers for view in (step.inputs[0], step.outputs[0])]
    return all(view.ndim > rank + 1 and view.nbytes // view.shape[0] <= LARGE_BYTES // 8 for view, rank in images)


def cut(schedule: Schedule) -> bool:
    """Replaces the chains of large steps by their bands, and says whether there were any."""
    steps, outputs = schedule.steps, [result.fresh(number) for number, result in enumerate(schedule.outputs)]
    buffers = {view.buffer: view for view in (*schedule.temporaries, *outputs)}
    uses = Counter(view.buffer for step in steps for view in step.views)
    chains = [_trimmed(chain, buffers) for chain in chains_of(steps, buffers, _has_small_images(steps))]
    has_bands = False
    for chain in reversed(chains):  # so that the earlier ones keep their positions among the steps
        own = Counter(view.buffer for member in chain.members for view in member.step.views)
        inner = {buffer for buffer in own if buffer.role == "temporary" and own[buffer] == uses[buffer]}
        if not any(_is_large(buffers[buffer]) for buffer in inner):
            continue
        bands, has_bands = list(_Order(chain, inner)), True
        written = defaultdict(list)
        for band in bands:
            written[band.member.y.buffer].append(band)
        windows = {each: _Window(buffers[each], chain.rows[each], written[each], schedule.temporary) for each in inner}
        by_band = [_steps_of(band, windows) for band in bands]  # a later band may add to an earlier one's steps
        steps[chain.first : chain.first + len(chain.members)] = itertools.chain(*by_band)
    return has_bands
