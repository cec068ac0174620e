"""A run of the real Trainer, here or as one rank: `huggingface_run.py FOLDER STOP_AT`."""

import sys
from pathlib import Path

import torch
import transformers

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
        return (losses * self.losses[inputs["index"]].nan_to_num(1) * inputs["valid"]).mean()


class Stop(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **_):
        if state.global_step == self.step:
            control.should_save = control.should_training_stop = True


def trainer_in(folder, stop_at=None, global_batch=4, callback=None, noise=0, **settings):
    settings = {"num_train_epochs": 2, "save_strategy": "no", "learning_rate": 0.05, **settings}
    args = transformers.TrainingArguments(
        folder / "out", use_cpu=True, report_to=[], disable_tqdm=True, **settings
    )
    torch.manual_seed(0)
    callbacks = [callback or LoaderCheckpoint(), Stop(stop_at)]
    trainer = Trainer(torch.nn.Linear(1, 1), args, callbacks=callbacks)
    reader = st.Reader(
        st.Dataset(folder, fields=["x.npy"]),
        batch_size=global_batch // args.world_size,
        seed=7,
        shard_id=args.process_index,
        num_shards=args.world_size,
    )
    trainer.losses, trainer.read = st.SampleTable(SIZE, device="cpu"), []
    trainer.noise = noise
    trainer.loader = st.Iterator(reader, ["x"], framework="torch", track=trainer.losses)
    return trainer


if __name__ == "__main__":
    trainer_in(Path(sys.argv[1]), int(sys.argv[2])).train()
    torch.distributed.destroy_process_group()
