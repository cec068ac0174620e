"""Tables fed with real PyTorch, JAX and DALI arrays on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from gpu_double import machines
from nvidia.dali import tensors
from support.gpu_fixtures import donate
from support.pipelines import python
from support.tables import on_host

from dali_sampletrack import SampleWeights


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_torch_losses_may_require_grad(dtype):
    weights = SampleWeights(4)
    index = torch.tensor([3, 9, 1, 9, 0, 9])[::2]
    loss = torch.tensor([1.0, 2.0, 3.0], dtype=dtype, requires_grad=True)
    weights.update(index, loss * 0.5, valid=torch.tensor([True, True, False]))
    weights.commit()
    (loss * weights[index]).sum().backward()
    assert weights[index].dtype == torch.float32
    assert loss.grad.tolist() == [0.5, 1, 1]


def test_an_answer_is_not_a_view_of_the_table():
    weights = SampleWeights(2)
    weights[torch.tensor(1)].zero_()
    weights[np.arange(2)].fill(0)
    assert on_host(weights).tolist() == [1, 1]


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float16, jnp.bfloat16])
def test_jax_weights_pass_through_a_jitted_step(dtype):
    @jax.jit
    def step(x, weight):
        return (x * weight).astype(dtype)

    weights = SampleWeights(3)
    index = jnp.array([2, 0])
    for _ in range(3):
        weights.update(index, step(jnp.array([2.0, 0.5]), weights[index]), valid=index >= 0)
        weights.commit()
    assert isinstance(weights[index], jax.Array)
    assert on_host(weights).tolist() == [0.125, 1, 8]


def test_a_jax_answer_is_pinned_to_a_device_only_if_the_index_is():
    weights = SampleWeights(3)
    assert not weights[jnp.arange(2)].committed
    assert weights[jax.device_put(jnp.arange(2), jax.devices()[0])].committed


@pytest.mark.parametrize(
    "traced",
    [
        lambda w: jax.jit(lambda index: w[index])(jnp.arange(2)),
        lambda w: jax.vmap(lambda index: w[index])(jnp.arange(2)),
        lambda w: jax.grad(lambda loss: w.update([0, 1], loss))(jnp.ones(2)),
    ],
)
def test_a_tracer_is_refused_with_the_pattern_to_use(traced):
    with pytest.raises(TypeError, match=r'step\(params, batch, weights\[batch\["index"\]\]\)'):
        traced(SampleWeights(3))


@pytest.mark.parametrize("wrap", [tensors.TensorCPU, tensors.TensorListCPU])
def test_dali_tensors_are_answered_in_numpy(wrap):
    weights = SampleWeights(3)
    index = np.array([[2], [0]])
    weights.update(wrap(index), wrap(np.float32([[4], [5]])), wrap(np.array([[True], [False]])))
    weights.commit()
    assert weights[wrap(index)].tolist() == [[4], [1]]


def test_jax_can_donate_what_a_table_on_the_host_has_seen_or_given():
    weights = SampleWeights(3)
    index, values = jnp.array([2, 0]), jnp.array([4.0, 5.0])
    weights.update(index, values)
    weights.commit()
    answer = weights[index]
    assert [donate(array).tolist() for array in (index, values, answer)] == [[2, 0], [4, 5], [4, 5]]


def test_without_a_gpu_or_cupy_auto_falls_back_and_gpu_does_not(tmp_path):
    program = """
import sys, numpy, pytest
from dali_sampletrack import SampleWeights

for reason in ("cudaErrorNoDevice", "install cupy"):
    with pytest.raises(RuntimeError, match=reason):
        SampleWeights(3, device="gpu")
    assert isinstance(SampleWeights(3).array, numpy.ndarray)
    sys.modules["cupy"] = None
"""
    python("-c", program, env=machines.environment(tmp_path, GPU_DOUBLE="no-gpu"))
