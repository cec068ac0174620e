"""Samplers: callables that turn a context into an epoch's global order."""

from ._balanced import BalancedSampler
from ._bucket import BucketSampler
from ._draw import Context, Sampler, draw
from ._pruning import PruningSampler
from ._weighted import WeightedSampler

__all__ = [
    "BalancedSampler",
    "BucketSampler",
    "Context",
    "PruningSampler",
    "Sampler",
    "WeightedSampler",
    "draw",
]
