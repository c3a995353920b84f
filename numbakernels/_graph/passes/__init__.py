"""Rewrites of the graph, in their order. `layout`, `placement` and `buffers` then decide where its arrays lie."""

from ..nodes import Graph
from .chains import fuse_chains
from .concatenation import nest_concatenations
from .epilogues import fuse_epilogues
from .padding import merge_padding
from .quantization import fuse_quantization
from .residuals import fuse_residuals
from .scales import fold_scales
from .silu import find_silu

_REWRITES = (
    fold_scales,
    find_silu,
    merge_padding,
    fuse_residuals,
    fuse_chains,
    fuse_epilogues,
    fuse_quantization,
    fuse_chains,
    nest_concatenations,
)


def optimised(graph: Graph) -> Graph:
    for rewrite in _REWRITES:
        graph = rewrite(graph)
    return graph
