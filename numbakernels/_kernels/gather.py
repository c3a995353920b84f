"""Copies a box of the input into a strip, padding included.

A box's rows lie `row_step` apart and its columns `column_step`.
"""

from .._runtime.jit import kernel, routine
from .._simd.shapes import Matrix, Span
from .._simd.types import Pointer
from .._simd.vectors import lanes, move
from .runs import copy_run, fill_run, transpose
from .window import CONSTANT, Box, Strip, Window, source_index, steps_within


@kernel
def _copy_pixels(job: Window, source: Pointer, step: int, pixels: int, channels: int, target: Matrix) -> None:
    if job.planar:
        transpose(job, Matrix(source, job.source.channel), channels, pixels, target)
        return
    if step == channels and step == target.stride:  # nothing lies between the pixels
        pixels, channels = 1, pixels * channels
    for pixel in range(pixels):
        for i in range(0, channels, lanes(job)):
            move(target.data + (pixel * target.stride + i), source + (pixel * step + i), channels - i)


@routine
def gather_pixels(job: Window, box: Box, row_step: int, column_step: int, channels: Span, strip: Strip) -> None:
    """The strip has its channels last. From planar input, `column_step` must be 1."""
    inside = steps_within(box.left, column_step, box.columns, job.width.size)
    plane = source_index(box.plane, job.depth.size, job.mode)
    origin = job.x + (box.image * job.source.image + channels.first * job.source.channel + plane * job.source.plane)
    for i in range(box.rows):
        row = source_index(box.top + i * row_step, job.height.size, job.mode)
        j = 0
        while j < box.columns:
            column = source_index(box.left + j * column_step, job.width.size, job.mode)
            target, pixels = strip.data + (i * strip.row + j * strip.pitch), 1
            if plane < 0 or row < 0 or column < 0:
                fill_run(job, target, channels.count)
            else:
                pixels = max(inside.count, 1) if j == inside.first else 1
                source = origin + (row * job.source.row + column * job.source.column)
                step = column_step * job.source.column
                _copy_pixels(job, source, step, pixels, channels.count, Matrix(target, strip.pitch))
            j += pixels


@kernel
def _pad_row(job: Window, line: Pointer, left: int, step: int, border: Span, target: Pointer) -> None:
    if job.mode == CONSTANT:
        fill_run(job, target + border.first, border.count)
    else:
        for j in range(border.first, border.first + border.count):
            target[j] = line[source_index(left + j * step, job.width.size, job.mode)]


@routine
def gather_planes(job: Window, box: Box, row_step: int, column_step: int, channels: Span, strip: Strip) -> None:
    """Both the input and the strip are planar."""
    inside = steps_within(box.left, column_step, box.columns, job.width.size)
    start, stop = inside.first, inside.first + inside.count
    plane = source_index(box.plane, job.depth.size, job.mode)
    origin = job.x + (box.image * job.source.image + channels.first * job.source.channel + plane * job.source.plane)
    for channel in range(channels.count):
        for i in range(box.rows):
            row = source_index(box.top + i * row_step, job.height.size, job.mode)
            target = strip.data + (channel * strip.pitch + i * strip.row)
            if plane < 0 or row < 0:
                fill_run(job, target, box.columns)
                continue
            line = origin + (channel * job.source.channel + row * job.source.row)
            if start > 0:
                _pad_row(job, line, box.left, column_step, Span(0, start), target)
            copy_run(target + start, line + (box.left + start * column_step), column_step, inside.count)
            if stop < box.columns:
                _pad_row(job, line, box.left, column_step, Span(stop, box.columns - stop), target)
