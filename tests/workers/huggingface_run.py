"""A run of the real Trainer, here or as one rank: `huggingface_run.py FOLDER STOP_AT`."""

import sys
from pathlib import Path

import torch
import transformers
from workers.regression import refusal, write_result

import dali_sampletrack as st
from dali_sampletrack.huggingface import LoaderCheckpoint

SIZE = 27


class Trainer(transformers.Trainer):
    def get_train_dataloader(self):
        return self.loader

    def compute_loss(self, model, inputs, **_):
        x = inputs["x"].float().reshape(len(inputs["x"]), 1) / SIZE
        x = x + self.noise * torch.rand(x.shape)
        losses = (model(x) - 2 * x).square()[:, 0]
        self.losses.update(inputs["index"], losses, inputs["valid"])
        self.read += inputs["index"][inputs["valid"]].tolist()
        weighted = losses * self.losses[inputs["index"]].nan_to_num(1) * inputs["valid"]
        return weighted.sum() / self.batch_size


class Stop(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **_):
        if state.global_step == self.step:
            control.should_save = control.should_training_stop = True


def trainer_in(
    folder, stop_at=None, global_batch=4, callback=None, noise=0, data=None, reader=None, **settings
):
    settings = {"num_train_epochs": 2, "save_strategy": "no", "learning_rate": 0.05, **settings}
    args = transformers.TrainingArguments(
        folder / "out", use_cpu=True, report_to=[], disable_tqdm=True, **settings
    )
    torch.manual_seed(0)
    callbacks = (
        [Stop(stop_at)] if callback is False else [callback or LoaderCheckpoint(), Stop(stop_at)]
    )
    trainer = Trainer(torch.nn.Linear(1, 1), args, callbacks=callbacks)
    reader = st.Reader(
        st.Dataset(data or folder, fields=["x.npy"]),
        batch_size=global_batch // args.world_size,
        seed=7,
        **(reader or {}),
    )
    trainer.losses, trainer.read = st.SampleTable(SIZE, device="cpu"), []
    trainer.noise, trainer.batch_size = noise, global_batch // args.world_size
    trainer.loader = st.Iterator(reader, ["x"], framework="torch", track=trainer.losses)
    return trainer


class Echo(torch.nn.Module):
    """A sample's loss and its prediction are its value."""

    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def forward(self, x, labels, index, valid):
        return {"loss": x.float().mean(), "logits": x[:, None].expand(-1, 2)}


class Summing(Echo):
    """As a language model does, it divides by the labels of all ranks, and ignores -100."""

    def forward(self, x, labels, num_items_in_batch, **_):
        loss = (x * (labels != -100)).sum() / num_items_in_batch
        return {**super().forward(x, labels, None, None), "loss": loss}


def evaluate(folder, batch_size, model=Echo, **reader):
    """As a user who knows nothing of `valid` would."""

    class Evaluating(transformers.Trainer):
        def get_test_dataloader(self, _):
            dataset = st.Dataset(folder, fields=["x.npy", "x.npy"])
            rows = st.Reader(dataset, batch_size=batch_size, shuffle=False, **reader)
            return st.Iterator(rows, ["x", "labels"], framework="torch")

    args = transformers.TrainingArguments(
        folder / "out", use_cpu=True, report_to=[], disable_tqdm=True
    )
    predictions, labels, metrics = Evaluating(model(), args).predict(None)
    return [predictions[:, 1].tolist(), labels.tolist(), round(metrics["test_loss"], 4)]


def in_tensor_parallel(folder, **reader):
    """The mark is the one that from_pretrained leaves. Real tensor parallelism needs GPUs."""
    trainer = trainer_in(
        folder / "parallel", global_batch=8, num_train_epochs=1, data=folder, reader=reader
    )
    trainer.model._tp_size = 2
    return refusal(trainer.train) or trainer.read


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    trainer_in(folder, int(sys.argv[2])).train()
    rank = torch.distributed.get_rank()
    evaluated = [evaluate(folder, size) for size in (1, 4, 13, 8)] + [
        evaluate(folder, 5, num_shards=1)
    ]
    evaluated += [evaluate(folder, size, Summing) for size in (4, 13, 8)]
    alone, _ = torch.distributed.new_subgroups(1)
    parallel = [in_tensor_parallel(folder), in_tensor_parallel(folder, group=alone)]
    write_result(folder, "results", rank, {"evaluated": evaluated, "parallel": parallel})
    torch.distributed.destroy_process_group()
