"""Times a table's calls in one training step, with each framework's GPU arrays. Needs no DALI.

python -m benchmarks.gpu_tables
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import cupy
import numpy as np

from dali_sampletrack import Dynamics, SampleWeights


def with_torch(array: Any) -> Any:
    import torch

    return torch.from_numpy(array).cuda()


def with_jax(array: Any) -> Any:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    return jax.device_put(array, jax.local_devices(backend="gpu")[0])


FRAMEWORKS = {"CuPy": cupy.asarray, "PyTorch": with_torch, "JAX": with_jax}


def microseconds(call: Callable[[], Any], steps: int) -> str:
    """For one call: the host's time, and the time until the GPU has finished too."""
    host, total = [], []
    for _ in range(6):
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            call()
        host.append(time.perf_counter() - start)
        cupy.cuda.Device().synchronize()
        total.append(time.perf_counter() - start)
    # The first round compiles.
    return " / ".join(f"{median(times[1:]) / steps * 1e6:.0f}" for times in (host, total))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="tiny data, to check that it runs")
    size, batch, classes, steps = (
        (99, 4, 3, 1) if parser.parse_args().quick else (10**6, 256, 1000, 200)
    )
    random = np.random.default_rng(0)
    arrays = (
        random.integers(size, size=batch),
        random.random(batch, np.float32),
        random.random((batch, classes), np.float32),
        random.integers(classes, size=batch),
        np.ones(batch, bool),
    )
    print(
        f"Microseconds for one call, on the host / until the GPU is done: the median of 5 rounds "
        f"of {steps} calls, with {size:,} samples, batches of {batch} and {classes} classes.\n\n"
        "| Arrays | weights[index] | SampleWeights.update | Dynamics.update |\n|---|---|---|---|"
    )
    for name, place in FRAMEWORKS.items():
        index, loss, logits, labels, valid = map(place, arrays)
        weights, dynamics = SampleWeights(size, device="gpu"), Dynamics(size, device="gpu")
        calls = (
            partial(weights.__getitem__, index),
            partial(weights.update, index, loss, valid),
            partial(dynamics.update, index, logits, labels, valid),
        )
        print(f"| {name} |", *(f"{microseconds(call, steps)} |" for call in calls), flush=True)


if __name__ == "__main__":
    main()
