"""Checks of tables on CuPy that run both against the double and on hardware.

A subclass supplies the fixtures `cupy` and `never_waits`, a context manager that fails if the host
waits for the GPU within it.
"""

import numpy as np
import pytest
from table_ranks import SIZE, batch, commit, feed, new_tables

from dali_sampletrack._dynamics import Dynamics
from dali_sampletrack._weights import SampleWeights


def assert_close(tables, expected):
    found, wanted = commit(tables), commit(expected)
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], rtol=1e-5, atol=1e-6, err_msg=name)


class GpuChecks:
    @pytest.mark.parametrize("device", ["auto", "gpu"])
    def test_the_array_is_float32_cupy(self, cupy, device):
        array = SampleWeights(2, init=3, device=device).array
        assert isinstance(array, cupy.ndarray)
        assert array.dtype == np.float32
        assert array.tolist() == [3, 3]

    def test_epochs_equal_those_on_the_cpu(self, cupy):
        tables, expected = new_tables(device="gpu"), new_tables(device="cpu")
        for epoch in range(3):
            feed(tables, range(3 * epoch, 3 * epoch + 3), cupy.asarray)
            feed(expected, range(3 * epoch, 3 * epoch + 3))
            assert_close(tables, expected)
        assert isinstance(tables[1].margin, cupy.ndarray)
        index = batch(0)["index"].reshape(3, 4)
        answer = tables[0][cupy.asarray(index)]
        assert answer.dtype == np.float32
        np.testing.assert_allclose(answer.get(), expected[0][index], rtol=1e-6)

    def test_steps_never_wait(self, cupy, never_waits):
        tables, expected = new_tables(device="gpu"), new_tables(device="cpu")
        index = cupy.arange(SIZE)

        def step(number):
            feed(tables, [number], cupy.asarray)
            feed(expected, [number])
            return tables[0][index]

        step(0)  # Loading a kernel for the first time can wait for the GPU.
        with never_waits():
            answer = step(1)
        assert answer.tolist() == [1] * SIZE
        assert_close(tables, expected)

    def test_several_streams_feed_one_table(self, cupy):
        tables, expected = new_tables(device="gpu"), new_tables(device="cpu")
        streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(3)]
        for _ in range(2):
            for step, stream in enumerate(streams):
                with stream:
                    tables[0][cupy.arange(SIZE)]
                    feed(tables, [step], cupy.asarray)
                feed(expected, [step])
            assert_close(tables, expected)

    def test_host_and_gpu_arrays_mix(self, cupy):
        weights = SampleWeights(3, device="gpu")
        weights.update([0], [2.0])
        weights.update(np.array([0, 2]), cupy.asarray(np.float16([4, 5])), valid=[True, True])
        weights.commit()
        answer = weights[np.array([2, 0])]
        assert isinstance(answer, np.ndarray)
        assert answer.tolist() == [5, 3]

    def test_a_cpu_table_answers_on_the_gpu(self, cupy):
        weights = SampleWeights(3, device="cpu")
        weights.update(cupy.arange(3), cupy.arange(3))
        weights.commit()
        assert isinstance(weights.array, np.ndarray)
        assert weights[cupy.asarray([2, 1])].get().tolist() == [2, 1]

    def test_state_moves_between_gpu_and_cpu_in_mid_epoch(self, cupy):
        expected = new_tables(device="cpu")
        feed(expected, range(3))
        states = [table.state_dict() for table in new_tables()]
        for step, device in enumerate(["gpu", "cpu", "gpu"]):
            tables = new_tables(device=device)
            feed(tables, [99], cupy.asarray)
            for table, state in zip(tables, states, strict=True):
                table.load_state_dict(state)
            feed(tables, [step], cupy.asarray)
            states = [table.state_dict() for table in tables]
        assert_close(tables, expected)

    def test_bad_indices_touch_nothing_and_raise_at_the_commit(self, cupy):
        weights = SampleWeights(3, device="gpu")
        index = cupy.asarray([-1, 1, 3, 2**40])
        assert weights[index].tolist() == [0, 1, 0, 0]
        weights.update(index, cupy.asarray([9.0] * 4), cupy.asarray([True, True, True, False]))
        for call in (weights.state_dict, weights.commit):
            with pytest.raises(IndexError, match=r"indices outside 0\.\.2 \(5 in all\)"):
                call()
        weights.commit()
        assert weights.array.tolist() == [1, 9, 1]

    def test_bad_labels_raise_at_the_commit(self, cupy):
        dynamics = Dynamics(2, device="gpu")
        dynamics.update(cupy.arange(2), cupy.zeros((2, 3)), cupy.asarray([3, 1]))
        with pytest.raises(IndexError, match="labels that are not a column of logits"):
            dynamics.commit()
        dynamics.commit()
        assert dynamics.label.tolist() == [-1, 1]

    def test_non_finite_values_are_left_out_and_reported(self, cupy):
        weights, dynamics = SampleWeights(3, device="gpu"), Dynamics(3, device="gpu")
        weights.update(cupy.arange(3), cupy.asarray([np.nan, np.inf, 2.0]))
        dynamics.update(cupy.arange(3), cupy.asarray([[np.nan, 0], [0, np.nan], [1, 0]]), [0] * 3)
        for table in (weights, dynamics):
            with pytest.warns(RuntimeWarning, match="left out 2 non-finite"):
                table.commit()
        assert weights.array.tolist() == [1, 1, 2]
        assert dynamics.epochs.tolist() == [0, 0, 1]
