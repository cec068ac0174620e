"""A Lightning run whose every batch, parameter and table entry can be compared with another's."""

import lightning as L
import numpy as np
import torch
from lightning.pytorch.callbacks import Checkpoint
from workers.regression import FEATURES, GLOBAL_BATCH, SIZE, pipeline

import dali_sampletrack as st
from dali_sampletrack.lightning import LoaderCheckpoint


class Model(L.LightningModule):
    """`seen` lists (epoch, batch_idx, valid indices), and `validated` the table's commits."""

    def __init__(self, data, *, sampler=None, rebuild=False, tracks=True, **reader):
        super().__init__()
        self.net = torch.nn.Linear(FEATURES, 1, dtype=torch.float64)
        for parameter in self.net.parameters():
            torch.nn.init.zeros_(parameter)
        self.weights = st.SampleWeights(SIZE, momentum=0.5, clip=(0.5, 2.0), device="cpu")
        self.dynamics = st.Dynamics(SIZE, device="cpu")
        self.guesses = st.SampleTable(SIZE, dtype="float64", fill=0, device="cpu")
        self.data, self.sampler, self.rebuild, self.reader = data, sampler, rebuild, reader
        self.loader, self.tracks = None, tracks
        self.seen, self.validated = [], []

    def build_loader(self, rank=0, world=1):
        settings = {"shard_id": rank, "num_shards": world, "batch_size": GLOBAL_BATCH // world}
        self.loader = st.Iterator(
            pipeline(self.data, **{**settings, **self.reader}),
            ["x", "y"],
            framework="torch",
            track=[self.weights, self.dynamics, self.guesses] * self.tracks,
            sampler=self.sampler and self.sampler(self.weights),
        )
        return self.loader

    def train_dataloader(self):
        if self.loader is None or self.rebuild:
            self.build_loader(self.global_rank, self.trainer.world_size)
        return self.loader

    def val_dataloader(self):
        whole = pipeline(self.data, batch_size=32, num_shards=1)
        return st.Iterator(whole, ["x", "y"], framework="torch")

    def training_step(self, batch, batch_idx):
        index, valid = batch["index"], batch["valid"]
        self.seen.append((self.current_epoch, batch_idx, sorted(index[valid].tolist())))
        guess = self.net(batch["x"])
        loss = (guess[:, 0] - batch["y"]) ** 2
        self.weights.update(index, loss, valid=valid)
        self.dynamics.update(index, torch.cat([guess, -guess], 1), index % 2, valid=valid)
        self.guesses.update(index, guess, valid=valid)
        return (loss * self.weights[index] * valid).sum() / GLOBAL_BATCH * self.trainer.world_size

    def validation_step(self, batch, batch_idx):
        if not self.trainer.sanity_checking:
            self.validated.append((self.current_epoch, int(self.dynamics.epochs.max())))

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.02, momentum=0.5)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)]

    def outcome(self):
        parameters = [parameter.detach().numpy().ravel() for parameter in self.net.parameters()]
        tables = [
            self.weights.array,
            self.dynamics.epochs,
            self.dynamics.margin,
            self.guesses.array,
        ]
        return np.concatenate([*parameters, *tables])


class SaveEverywhere(Checkpoint):
    """Saves in every hook that ModelCheckpoint uses, as `<batches so far>-<hook>.ckpt`."""

    def __init__(self, folder, before=0):
        self.folder, self.before = folder, before

    def save(self, trainer, model, hook):
        if not trainer.sanity_checking:
            trainer.save_checkpoint(self.folder / f"{self.before + len(model.seen)}-{hook}.ckpt")

    def on_train_batch_end(self, trainer, model, *_):
        self.save(trainer, model, "batch")

    def on_validation_end(self, trainer, model):
        self.save(trainer, model, "validation")

    def on_train_epoch_end(self, trainer, model):
        self.save(trainer, model, "epoch")

    def on_train_end(self, trainer, model):
        self.save(trainer, model, "end")


def make_trainer(*callbacks, loader=None, ours=True, **settings):
    defaults = {
        "accelerator": "cpu",
        "max_epochs": 3,
        "limit_val_batches": 0,
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_checkpointing": any(isinstance(one, Checkpoint) for one in callbacks),
    }
    return L.Trainer(
        callbacks=[*callbacks, *[LoaderCheckpoint(loader)] * ours], **{**defaults, **settings}
    )


# With batches of 4 on two ranks, the last step has 1, 2, 5 and 8 samples.
EVALUATED = (17, 18, 21, 24)


class Mean(L.LightningModule):
    """It knows nothing of `valid`."""

    def __init__(self, scores):
        super().__init__()
        self.net, self.scores, self.seen = torch.nn.Linear(1, 1), scores, None

    def validation_step(self, batch):
        self.log("mean", batch["x"].mean(), sync_dist=True)
        if self.scores is not None:
            self.scores.update(batch["index"], batch["x"])

    def on_validation_epoch_end(self):
        self.seen = None if self.scores is None else self.scores.array.tolist()

    def predict_step(self, batch):
        return batch["x"]


class Wrapper(torch.utils.data.IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        yield from self.loader


def evaluate(trainer, folder, size, batch_size, scores=None, wrapped=False, **reader):
    """Validates and predicts on the numbers below `size`."""
    (own := folder / f"{size}-{trainer.global_rank}").mkdir()
    np.save(own / "x.npy", np.arange(size, dtype="f4"))

    def loader(track=None):
        rows = st.Reader(
            st.Dataset(own, fields=["x.npy"]), batch_size=batch_size, shuffle=False, **reader
        )
        own_loader = st.Iterator(rows, ["x"], framework="torch", track=track)
        return torch.utils.data.DataLoader(Wrapper(own_loader), None) if wrapped else own_loader

    model = Mean(scores)
    result = {"predicted": torch.cat(trainer.predict(model, loader())).tolist()}
    try:
        result["mean"] = trainer.validate(model, loader(scores), verbose=False)[0]["mean"]
    except ValueError as error:
        result["error"] = str(error)
    return result if scores is None else {**result, "scores": model.seen}
