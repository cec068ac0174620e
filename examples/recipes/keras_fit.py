"""Keras 3's `fit` on the PyTorch backend, with a loss kept for each sample.

Keras gives all of `x` to the model, so the indices travel beside it, in a queue. It counts the
steps itself, so its epochs match the loader's only if all of these hold:

- Every epoch has the same length, which rules out `PruningSampler`.
- An epoch has at least two steps, since `fit` looks at two batches before it starts.
- `steps_per_execution` is 1.
"""

import collections
import os
from collections.abc import Iterator
from typing import Any

os.environ["KERAS_BACKEND"] = "torch"
import keras
import numpy as np
import torch

import dali_sampletrack as st

np.save("x.npy", np.random.rand(100, 8).astype("float32"))
np.save("y.npy", np.arange(100) % 2)
dataset = st.Dataset(".", fields=["x.npy", "y.npy"])
losses, indices = st.SampleTable(len(dataset)), collections.deque()
reader = st.Reader(dataset, batch_size=16, seed=7)
loader = st.Iterator(reader, ["x", "y"], framework="torch", track=losses)


def batches() -> Iterator[Any]:
    while True:
        for b in loader:
            indices.append(b["index"])
            yield b["x"], b["y"]


class Model(keras.Model):
    def train_step(self, data: Any) -> Any:
        x, y = data
        with torch.no_grad():
            loss = keras.losses.sparse_categorical_crossentropy(y, self(x), from_logits=True)
        losses.update(indices.popleft(), loss)
        return super().train_step(data)


inputs = keras.Input((8,))
model = Model(inputs, keras.layers.Dense(2)(inputs))
model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
end_epoch = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: loader.end_epoch())
model.fit(batches(), epochs=2, steps_per_epoch=len(loader), callbacks=[end_epoch], shuffle=False)
assert losses.seen.all() and loader.epoch == 2 and not indices
