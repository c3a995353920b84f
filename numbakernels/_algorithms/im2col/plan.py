"""Blocked im2col. Its scratch follows the size of the weights alone, so it accepts every problem."""

from ..._codegen.cpu import vector_path
from ..._operations.geometry import ceil_div, even_share, skewed
from ..._operations.options import Options
from ..._operations.problem import Convolution
from .. import cost
from ..candidate import Candidate
from ..panels.plan import UNPACKED, Panels, Step, band_cycles, band_pixels, lattice, panel_packing, product_task
from .kernel import im2col_pixels, im2col_planes

_ROW_TILES_PER_ITEM = 12


def declines(problem: Convolution, options: Options) -> str | None:
    return None


def _band(problem: Convolution, pixels: int, multiple: int) -> tuple[int, int]:
    affordable = max(1, cost.SCRATCH_LIMIT_BYTES // 2 // (problem.k * problem.work.itemsize))
    return problem.geometry.merged().run_band(min(pixels, affordable), multiple if affordable > pixels else 1)


def _for_pixels(problem: Convolution) -> Candidate:
    geometry, element, panels = problem.geometry.merged(), problem.element, Panels.of(problem)
    band = _band(problem, band_pixels(problem, problem.k * problem.work.itemsize), vector_path().tile_rows)
    copies = geometry.out_pixels * geometry.taps * problem.groups
    cycles = band_cycles(problem, panels, band) + cost.runs(copies, problem.group_in, element) + 6 * copies

    def build() -> Step:
        pitch, pixels = skewed(problem.k, element.lanes), band[0] * band[1]
        offsets = lattice((problem.group_in, 1), (geometry.taps, problem.group_in))
        fields = geometry.fields(problem.work, band, patch_pitch=pitch, tile_pixels=0)
        fields |= panels.fields(problem, lattice((pixels, pitch)), offsets)
        items = geometry.bands(*band) * problem.groups * panels.number
        scratch = pixels * (panels.width + pitch)
        return Step(
            product_task(im2col_pixels, problem, items, scratch, cycles, fields), panel_packing(problem, panels)
        )

    return Candidate(cycles, build)


def _for_planes(problem: Convolution) -> Candidate:
    geometry, element, path = problem.geometry.merged(), problem.element, vector_path()
    widest = path.tile_vectors * element.lanes
    band = _band(problem, min(max(path.l2_bytes // 4 // (problem.k * problem.work.itemsize), widest), 512), widest)
    pixels, channels = band[0] * band[1], even_share(problem.group_out, _ROW_TILES_PER_ITEM * path.tile_rows)
    vectors, panels = ceil_div(pixels, element.lanes), ceil_div(problem.group_out, channels)
    tile = even_share(vectors, path.tile_vectors)
    units, size = geometry.out_pixels / pixels * problem.groups, problem.weight_count * problem.work.itemsize
    arithmetic = units * panels * vectors / tile * (cost.product(channels, tile, problem.k) + 100)
    copies = units * problem.k * band[0]
    cycles = cost.overlapped(arithmetic, cost.streaming(geometry.bands(*band) * size, size))
    cycles += cost.strided_runs(copies, band[1], geometry.width.stride, element) + units * geometry.taps * 60
    cycles += units * problem.k * cost.operations(vectors * cost.COPY)  # patches are read back from the L2 cache

    def build() -> Step:
        pitch, tile_pixels = skewed(pixels, element.lanes), tile * element.lanes
        fields = geometry.fields(problem.work, band, patch_pitch=pitch, tile_pixels=tile_pixels)
        starts, offsets = lattice((channels, problem.k)), lattice((problem.k, 1))
        fields |= Panels(panels, tile, channels).fields(problem, starts, offsets)
        scratch = channels * tile_pixels + problem.k * pitch
        items = geometry.bands(*band) * problem.groups * panels
        return Step(
            product_task(im2col_planes, problem, items, scratch, cycles, fields | {"scatters": False}), UNPACKED
        )

    return Candidate(cycles, build)


def candidates(problem: Convolution, options: Options) -> list[Candidate]:
    return [_for_planes(problem) if problem.geometry.planar else _for_pixels(problem)]
