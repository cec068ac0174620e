"""JAX on all of its devices: global batches, and last epoch's losses passed into a jitted step.

    JAX_NUM_CPU_DEVICES=4 python examples/jax_sharded.py FOLDER
    srun python examples/jax_sharded.py FOLDER --distributed

FOLDER receives the data, and every process must see it. The number of devices must divide 96.
"""

import argparse
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from nvidia.dali import fn, pipeline_def

import dali_sampletrack as st

SAMPLES, GLOBAL_BATCH, EPOCHS = 2000, 96, 4


@pipeline_def(num_threads=2)
def pipe(data: Path, device: str, shard: int) -> Any:
    x, y = fn.sampletrack.numpy_reader(
        file_root=data,
        fields=["x.npy", "y.npy"],
        device=device,
        seed=7,
        shard_id=shard,
        num_shards=jax.device_count(),
    )
    return x, y


@jax.jit
def step(matrix: jax.Array, batch: dict[str, jax.Array], weight: jax.Array) -> Any:
    def objective(matrix: jax.Array) -> Any:
        target = jax.nn.one_hot(batch["y"], 3)
        losses = -(jax.nn.log_softmax(batch["x"] @ matrix) * target).sum(axis=1)
        return (losses * weight * batch["valid"]).mean(), losses

    gradient, losses = jax.grad(objective, has_aux=True)(matrix)
    return matrix - gradient, losses


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains on every device that JAX finds.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--distributed", action="store_true", help="join a multi-process job")
    args = parser.parse_args()
    if args.distributed:
        jax.distributed.initialize()

    data = args.folder / "data"
    if jax.process_index() == 0 and not data.exists():
        points = np.random.default_rng(0).normal(size=(SAMPLES, 8)).astype(np.float32)
        st.pack(({"x": x, "y": np.int32(x[:3].argmax())} for x in points), data)
    multihost_utils.sync_global_devices("the data is written")

    st.load_plugin()
    devices = jax.devices()
    pipelines = [
        pipe(
            data,
            device.platform,
            devices.index(device),
            batch_size=GLOBAL_BATCH // len(devices),
            device_id=device.local_hardware_id if device.platform == "gpu" else None,
        )
        for device in jax.local_devices()
    ]
    sharding = NamedSharding(Mesh(devices, ("data",)), PartitionSpec("data"))
    weights = st.SampleWeights(SAMPLES, momentum=0.5, clip=(0.1, 3.0))
    loader = st.Iterator(pipelines, ["x", "y"], framework="jax", sharding=sharding, track=weights)

    matrix = jnp.zeros((8, 3))
    for epoch in range(EPOCHS):
        for batch in loader:
            matrix, losses = step(matrix, batch, weights[batch["index"]])
            weights.update(batch["index"], losses, valid=batch["valid"])
        if jax.process_index() == 0:
            print(f"epoch {epoch}: mean weight {float(weights.array.mean()):.5f}")


if __name__ == "__main__":
    main()
