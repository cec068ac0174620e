"""SampleTable on a GPU, against the same on the CPU. Needs no DALI."""

import numpy as np
import pytest

from dali_sampletrack import SampleTable
from dali_sampletrack._tables.updates import log


@pytest.mark.parametrize(("dtype", "shape"), [("float16", (3,)), ("int16", ())])
def test_epochs_equal_those_on_the_cpu(cupy, monkeypatch, tmp_path, dtype, shape):
    monkeypatch.setattr(log, "_FEWEST_SLOTS", 8)
    rng = np.random.default_rng(0)
    table, expected = (SampleTable(20, shape, dtype=dtype, device=d) for d in ("gpu", "cpu"))
    for step in range(24):
        batch = rng.integers(18, size=6), rng.integers(99, size=(6, *shape)), rng.random(6) < 0.9
        table.update(*(map(cupy.asarray, batch) if step else batch))
        expected.update(*batch)
        if step % 12 == 11:
            assert table.state_dict() == expected.state_dict()
            table.save(tmp_path / "t.npz")
            assert SampleTable.load(tmp_path / "t.npz").state_dict() == expected.state_dict()
            table.commit()
            expected.commit()
    assert isinstance(table.array, cupy.ndarray) and table.seen.tolist() == expected.seen.tolist()
    index = np.arange(20).reshape(4, 5)
    np.testing.assert_array_equal(table[cupy.asarray(index)].get(), expected[index], strict=True)


def test_steps_never_wait(cupy, never_waits):
    table, index, values = SampleTable(9, 2), cupy.arange(4), cupy.ones((4, 2), "f4")
    table.update(index, values)
    table[index]
    table.commit()
    with never_waits():
        table.update(index, values)
        table[index]
    table.commit()
    assert table[index].tolist() == [[1, 1]] * 4


@pytest.mark.parametrize(
    ("index", "value", "text"), [(3, 1, "indices outside 0..2"), (1, 300, "its dtype's range")]
)
def test_a_bad_entry_is_left_out_and_raised_by_the_commit(cupy, index, value, text):
    table = SampleTable(3, dtype="int8")
    table.update(cupy.array([0, index]), cupy.array([5, value]))
    with pytest.raises(IndexError, match=text):
        table.commit()
    table.commit()
    assert table.array.tolist() == [5, -1, -1]
