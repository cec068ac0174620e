"""The iterator asks nothing of its source but what `BatchSource` declares."""

from support.pipelines import python

PROGRAM = """
import sys
import numpy as np
import dali_sampletrack as st
from dali_sampletrack._data.batch_source import BatchSource, Shard

class Named(np.ndarray):
    def source_info(self):
        return f"sample {self[0]}"

class Samples(list):
    def shape(self): return [sample.shape for sample in self]
    def is_dense_tensor(self): return True
    def as_tensor(self): return np.stack(self)

class Counting(BatchSource):
    name, reader, output_count, lost = "counting", None, 1, False
    shard = Shard(0, 1, batch_size=2, epoch_size=3, padded_epoch_size=3, pad_last_batch=True)
    def claim(self): pass
    def read_ahead(self, end): pass
    def seek(self, schedule, epoch, position): raise AssertionError
    def take(self, number, end):
        indices = [0, 1] if number % 2 == 0 else [2, 2]
        return [Samples(np.array([i]).view(Named) for i in indices)], None

weights = st.SampleWeights(3, device="cpu")
names = st.SourceIndex([f"sample {i}" for i in range(3)])
loader = st.Iterator(Counting(), ["x"], sources=names, track=weights)
for epoch in range(2):
    for batch in loader:
        weights.update(batch["index"], batch["x"][:, 0] + weights[batch["index"]], batch["valid"])
print(weights.array.tolist(), loader.epoch, "nvidia.dali" in sys.modules)
"""


def test_a_source_that_is_no_pipeline():
    assert python("-c", PROGRAM).stdout == "[1.0, 3.0, 5.0] 2 False\n"
