"""A random resized crop and a flip that are the same on any number of GPUs.

DALI's random operators draw by shard. The numbers of `return_random` depend only on the seed, the
epoch and the sample's position.
"""

import os
from typing import Any

import numpy as np
from nvidia.dali import fn, math, pipeline_def, types
from PIL import Image

import dali_sampletrack as st

st.load_plugin()
os.makedirs("noise", exist_ok=True)
for number in range(6):
    Image.fromarray(np.random.randint(0, 256, (60, 80, 3), "uint8")).save(f"noise/{number}.png")


@pipeline_def(num_threads=2, device_id=None)
def augmented(dataset: st.Dataset, rank: int, ranks: int) -> Any:
    encoded, r = fn.sampletrack.reader(
        dataset, seed=7, return_random=5, shard_id=rank, num_shards=ranks
    )
    image = fn.decoders.image(encoded)
    size = fn.cast(image.shape()[:2], dtype=types.FLOAT)
    area, ratio = size[0] * size[1] * (0.08 + 0.92 * r[0]), math.pow(4 / 3, 2 * r[1] - 1)
    crop = math.min(fn.stack(math.sqrt(area / ratio), math.sqrt(area * ratio)), size)
    start = (size - crop) * r[2:4]
    image = fn.resize(image, roi_start=start, roi_end=start + crop, size=[32, 32])
    return fn.flip(image, horizontal=fn.cast(r[4] < 0.5, dtype=types.INT32))


def first_step(ranks: int) -> dict[int, bytes]:
    dataset = st.Dataset.from_files("noise")
    pipes = [augmented(dataset, rank, ranks, batch_size=6 // ranks) for rank in range(ranks)]
    batches = next(st.Iterator(pipes, ["x"]))
    return {
        i: x.tobytes() for b in batches for i, x in zip(b["index"].tolist(), b["x"], strict=True)
    }


assert first_step(1) == first_step(3)
