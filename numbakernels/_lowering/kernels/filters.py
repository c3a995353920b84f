"""The kernels of the drop-ins' filters."""

from ..._algorithms.filter import fft
from ..._algorithms.filter.binary_morphology import plan as binary_morphology
from ..._algorithms.filter.correlation import plan as line_correlation
from ..._algorithms.filter.distance import plan as distance
from ..._algorithms.filter.histogram import plan as histogram
from ..._algorithms.filter.rank_set import plan as rank_set
from ..._algorithms.filter.running_mean import plan as running_mean
from ..._algorithms.filter.separable import plan as separable
from ..._algorithms.filter.sorting_network import plan as sorting_network
from ..._operations.filters import BinaryMorphology, Correlation, DistanceTransform, Filter, RankFilter, RunningMean
from ..rows import Kernel

KERNELS = [
    Kernel(Filter, "passes", separable),
    Kernel(RunningMean, "running", running_mean),
    Kernel(RankFilter, "network", sorting_network),
    Kernel(RankFilter, "histogram", histogram),
    Kernel(RankFilter, "ordinals", rank_set),
    Kernel(BinaryMorphology, "frontier", binary_morphology),
    Kernel(DistanceTransform, "envelopes", distance),
    Kernel(Correlation, "direct", line_correlation),
    Kernel(Correlation, "fft", fft),
]
