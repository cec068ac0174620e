"""A mixture, a subset and patches: stopped on two processes and resumed on three."""

import numpy as np
import pytest
from support.places import WORKERS
from support.processes import torchrun
from workers.mixed_patches import train
from workers.regression import read_results

pytestmark = pytest.mark.xdist_group("torchrun")


def test_it_goes_on_as_one_process_would(tmp_path):
    for name, count in [("ct", 12), ("mri", 5)]:
        (tmp_path / name).mkdir()
        for i in range(count):
            np.save(tmp_path / name / f"{i:02}.npy", np.arange(20.0 * (9 + i)).reshape(20, -1))
    whole, table = train(tmp_path, 10)

    found = []
    for ranks, steps in [(2, 4), (3, 6)]:
        torchrun(WORKERS / "mixed_patches.py", ranks, tmp_path, steps).finish()
        for parts in zip(*read_results(tmp_path, f"steps-{ranks}", ranks), strict=True):
            found.append(sorted(row for part in parts for row in part))
    assert found == [sorted(step) for step in whole]
    assert read_results(tmp_path, "table", 3) == [table.array.tolist()] * 3
