"""Opens a table's file without being told its kind."""

import os

from ..forms import file
from ..table import Table, from_snapshot
from .dynamics import Dynamics
from .values import SampleTable
from .weights import SampleWeights

_KINDS: dict[str, type[Table]] = {"Dynamics": Dynamics, "SampleTable": SampleTable}


def load_any(path: str | os.PathLike[str]) -> Table:
    """Loads whichever table the file holds, on the CPU and local to this process."""
    with file.reading(path) as snapshot:
        cls = _KINDS.get(snapshot.kind, SampleWeights)
        return from_snapshot(cls, snapshot, device="cpu", distributed=False)
