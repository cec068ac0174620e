"""Opens a table's file without being told its kind."""

import os

from . import file
from .dynamics import Dynamics, DynamicsKind
from .table import Table, from_snapshot
from .weights import SampleWeights


def load_any(path: str | os.PathLike[str]) -> Table:
    """Loads whichever table the file holds, on the CPU and local to this process."""
    with file.naming(path):
        snapshot = file.read(path)
        cls = Dynamics if snapshot.kind == DynamicsKind.layout.kind else SampleWeights
        return from_snapshot(cls, snapshot, device="cpu", distributed=False)
