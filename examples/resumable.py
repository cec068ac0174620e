"""Weights each sample by its loss in the previous epoch, on the GPU if there is one.

    python examples/resumable.py
    torchrun --nproc-per-node 2 examples/resumable.py

Kill it, and the next run goes on from the same step, on any number of GPUs. It writes data/ and
run.pt in the working folder.
"""

import os

import numpy as np
import torch

import dali_sampletrack as st

rank, gpu = int(os.getenv("RANK", 0)), torch.cuda.is_available()
if rank == 0 and not os.path.exists("data"):  # Something to train on.
    points = np.random.default_rng(0).standard_normal((500, 8), "float32")
    st.pack(({"x": x, "y": np.int64(x[0] > 0)} for x in points), "data")

torch.manual_seed(0)
if gpu:
    torch.cuda.set_device(int(os.getenv("LOCAL_RANK", 0)))
model = net = torch.nn.Linear(8, 2).to("cuda" if gpu else "cpu")
if "RANK" in os.environ:  # Under torchrun.
    torch.distributed.init_process_group()
    model = torch.nn.parallel.DistributedDataParallel(net)
optimizer = torch.optim.SGD(net.parameters(), lr=0.5)

dataset = st.Dataset("data", fields=["x.npy", "y.npy"])
weights = st.SampleWeights(len(dataset))  # A CuPy array where there is a GPU.
reader = st.Reader(dataset, batch_size=32, seed=7, device="gpu" if gpu else "cpu")
loader = st.Iterator(reader, framework="torch", track=weights)

if os.path.exists("run.pt"):  # It resumes on any number of GPUs.
    saved = torch.load("run.pt", map_location="cpu")
    net.load_state_dict(saved["net"])
    loader.load_state_dict(saved["loader"])

for _epoch in range(loader.epoch, 5):
    for b in loader:
        loss = torch.nn.functional.cross_entropy(model(b["x"]), b["y"], reduction="none")
        optimizer.zero_grad()
        (loss * weights[b["index"]]).mean().backward()
        optimizer.step()
        weights.update(b["index"], loss)
        # Every rank takes the state, and one writes it. A real run would do this less often.
        state = {"net": net.state_dict(), "loader": loader.state_dict()}
        if rank == 0:
            torch.save(state, "run.tmp")
            os.replace("run.tmp", "run.pt")

print("The hardest sample is", dataset.source_info(int(weights.array.argmax())))
