"""Samplers: callables that turn a context into an epoch's global order."""

from .balanced import BalancedSampler
from .bucket import BucketSampler
from .contract import Context, Sampler, draw
from .pruning import PruningSampler
from .weighted import WeightedSampler

__all__ = [
    "BalancedSampler",
    "BucketSampler",
    "Context",
    "PruningSampler",
    "Sampler",
    "WeightedSampler",
    "draw",
]
