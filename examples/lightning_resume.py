"""Lightning that stops in the middle of an epoch, and resumes there with its weights table.

    torchrun --standalone --nproc-per-node 2 examples/lightning_resume.py FOLDER --steps 30
    python examples/lightning_resume.py FOLDER --steps 84

FOLDER receives the data and the checkpoints. An epoch has 21 steps. The number of processes must
divide 96.
"""

import argparse
import os
from pathlib import Path

import lightning as L
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.nn import functional as F

import dali_sampletrack as st
from dali_sampletrack.lightning import LoaderCheckpoint

SAMPLES, GLOBAL_BATCH = 2000, 96


class Classifier(L.LightningModule):
    def __init__(self, data: Path) -> None:
        super().__init__()
        self.data = data
        self.net = torch.nn.Linear(8, 3)
        self.weights = st.SampleWeights(SAMPLES, momentum=0.5, clip=(0.1, 3.0))

    def prepare_data(self) -> None:
        if not self.data.exists():
            points = np.random.default_rng(0).normal(size=(SAMPLES, 8)).astype(np.float32)
            st.pack(({"x": x, "y": np.int64(x[:3].argmax())} for x in points), self.data)

    def train_dataloader(self) -> st.Iterator:
        dataset = st.Dataset(self.data, fields=["x.npy", "y.npy"])
        device = "gpu" if self.device.type == "cuda" else "cpu"
        size = GLOBAL_BATCH // self.trainer.world_size
        reader = st.Reader(dataset, batch_size=size, seed=7, device=device)
        return st.Iterator(reader, ["x", "y"], framework="torch", track=self.weights)

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        loss = F.cross_entropy(self.net(batch["x"]), batch["y"], reduction="none")
        self.weights.update(batch["index"], loss)
        # The ranks' last batches may differ in length, and this gives every sample one weight.
        return (loss * self.weights[batch["index"]]).sum() * self.trainer.world_size / GLOBAL_BATCH

    def on_train_epoch_end(self) -> None:
        if self.trainer.is_last_batch:
            self.print(f"epoch {self.current_epoch}: mean weight {self.weights.array.mean():.5f}")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains, or resumes from FOLDER's checkpoint.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=84)
    args = parser.parse_args()

    torch.manual_seed(0)
    saver = ModelCheckpoint(
        args.folder, every_n_train_steps=10, save_last=True, enable_version_counter=False
    )
    trainer = L.Trainer(
        max_steps=args.steps,
        devices=int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        callbacks=[LoaderCheckpoint(), saver],
        logger=False,
        enable_progress_bar=False,
    )
    last = args.folder / "last.ckpt"
    trainer.fit(Classifier(args.folder / "data"), ckpt_path=last if last.exists() else None)


if __name__ == "__main__":
    main()
