"""Keeps the names by which pickles know our classes and functions, wherever those now live."""

import importlib
import sys
from collections.abc import Iterable

_HOMES = {
    "_dataset": "_data.dataset",
    "_order": "_data.order",
    "_pack": "_data.pack",
    "_plugin": "_dali.plugin",
    "_iterator._loader": "_iterator.iterator",
    "_sources": "_data.sources",
    "_dynamics": "_tables.dynamics",
    "_weights": "_tables.weights",
    "_table_staging": "_tables.staging",
    "_table_state": "_tables.state",
    "_samplers._balanced": "_samplers.balanced",
    "_samplers._bucket": "_samplers.bucket",
    "_samplers._draw": "_samplers.contract",
    "_samplers._pruning": "_samplers.pruning",
    "_samplers._weighted": "_samplers.weighted",
}


def install(public: Iterable[object]) -> None:
    old_names = {f"{__package__}.{new}": f"{__package__}.{old}" for old, new in _HOMES.items()}
    for new, old in old_names.items():
        sys.modules[old] = importlib.import_module(new)
    # An allow-list such as torch.serialization.safe_globals compares this name with the stored one.
    for member in public:
        member.__module__ = old_names.get(member.__module__, member.__module__)
