"""A pruned run that decodes JPEGs, killed on two processes and resumed on three."""

import pytest
from support.media import picture, write_files
from support.places import WORKERS
from support.processes import torchrun
from workers.pruned_photos import GLOBAL_BATCH, SIZE, train
from workers.regression import read_results

pytestmark = pytest.mark.xdist_group("torchrun")
KILLED_AFTER = 14


def joined(ranks):
    """Each step's epoch, and its samples over all the ranks."""
    return [
        [parts[0][0], sorted(row for _, own in parts for row in own)]
        for parts in zip(*ranks, strict=True)
    ]


def test_it_reads_exactly_the_rest(tmp_path):
    write_files(tmp_path / "photos", {f"{i // 40}/{i:03}.jpg": picture(2 * i) for i in range(SIZE)})
    whole = joined([train(tmp_path)])
    second = [rows for epoch, rows in whole if epoch == 1]
    assert sum(map(len, second)) < SIZE - GLOBAL_BATCH, "it is pruned"
    assert whole[KILLED_AFTER - 1][0] == whole[KILLED_AFTER + 1][0] == 1, "and killed in mid-epoch"
    assert all(abs(shade - 2 * index) <= 1 for _, rows in whole for index, shade, _ in rows)

    for ranks, arguments, killed in [(2, [KILLED_AFTER], True), (3, [], False)]:
        with torchrun(WORKERS / "pruned_photos.py", ranks, tmp_path, *arguments) as job:
            assert (job.processes[0].wait(200) != 0) == killed, job.output
    before, after = (joined(read_results(tmp_path, f"steps-{n}", n)) for n in (2, 3))
    assert (before, after) == (whole[:KILLED_AFTER], whole[KILLED_AFTER:])
