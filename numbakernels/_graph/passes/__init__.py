"""The rewrites that optimise a graph, in the order in which they run. Most are rules for `Graph.rewritten`.

The schedule then uses `layout` and `concatenation` to decide where the arrays lie in memory.
"""

from ..nodes import Graph
from .attention import fuse_attention
from .chains import find_silu, fuse_chains
from .concatenation import nest_concatenations, rejoin_splits
from .covariances import fuse_covariance
from .epilogues import fuse_activation, fuse_residual
from .padding import expand_padding, merge_padding
from .quantization import expand_dequantization, fuse_quantization
from .reshapes import drop_round_trip
from .scales import fold_scale


def optimised(graph: Graph) -> Graph:
    for rule in (
        drop_round_trip,
        rejoin_splits,
        fold_scale,
        find_silu,
        merge_padding,
        expand_padding,
        fuse_residual,
        fuse_covariance,
    ):
        graph = graph.rewritten(rule)
    graph = fuse_chains(graph)
    for rule in (fuse_attention, fuse_activation, fuse_quantization, expand_dequantization):
        graph = graph.rewritten(rule)
    return nest_concatenations(fuse_chains(graph))
