"""A fast, exact, resumable NumPy reader for NVIDIA DALI, with sample indices and weights."""

from ._dataset import Dataset
from ._dynamics import Dynamics
from ._iterator import Iterator
from ._order import order
from ._pack import pack
from ._plugin import library_path, load_plugin
from ._samplers import BalancedSampler, BucketSampler, PruningSampler, WeightedSampler
from ._sources import SourceIndex
from ._weights import SampleWeights

__all__ = [
    "BalancedSampler",
    "BucketSampler",
    "Dataset",
    "Dynamics",
    "Iterator",
    "PruningSampler",
    "SampleWeights",
    "SourceIndex",
    "WeightedSampler",
    "library_path",
    "load_plugin",
    "order",
    "pack",
]
