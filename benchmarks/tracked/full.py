"""The short set's benchmarks on every layer, pool and network: `asv run --bench full`."""

from . import short
from .networks import NETWORKS
from .workloads import LAYERS, LAYOUTS, POOLS, SCRIPTS, TRAINED_LAYERS


class Convolution(short.Convolution):
    params = ([f"auto {label}" for label in LAYERS | TRAINED_LAYERS], list(LAYOUTS))


class Pooling(short.Pooling):
    params = (list(POOLS), list(LAYOUTS))


class Network(short.Network):
    params = (list(NETWORKS),)


class Start(short.Start):
    params = (["cold"], list(SCRIPTS))
