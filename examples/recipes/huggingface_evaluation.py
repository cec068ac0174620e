"""Hugging Face's `Trainer` with an evaluation that counts each sample once, on any GPUs."""

from typing import Any

import numpy as np
import torch
import transformers

import dali_sampletrack as st
from dali_sampletrack.huggingface import LoaderCheckpoint

np.save("x.npy", np.random.rand(100, 8).astype("float32"))
np.save("y.npy", np.arange(100) % 2)
dataset = st.Dataset(".", fields=["x.npy", "y.npy"])
losses = st.SampleTable(len(dataset))


class Trainer(transformers.Trainer):
    def loader_over(self, subset: range, batch_size: int, table: Any = None) -> st.Iterator:
        reader = st.Reader(dataset, subset=subset, batch_size=batch_size, seed=7)
        return st.Iterator(reader, ["x", "labels"], framework="torch", track=table)

    def get_train_dataloader(self) -> st.Iterator:
        return self.loader_over(range(90), self.args.train_batch_size, losses)

    def compute_loss(self, model: Any, batch: Any, return_outputs: bool = False, **_: Any) -> Any:
        logits = model(batch["x"].to(self.args.device))
        labels = batch["labels"].to(self.args.device)
        loss = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        if model.training:
            losses.update(batch["index"], loss)
        return (loss.mean(), {"logits": logits}) if return_outputs else loss.mean()

    def get_eval_dataloader(self, eval_dataset: Any = None) -> st.Iterator:
        return self.loader_over(self.eval_dataset, self.args.eval_batch_size)


every_epoch = dict(eval_strategy="epoch", save_strategy="epoch", load_best_model_at_end=True)
args = transformers.TrainingArguments("best", report_to=[], label_names=["labels"], **every_epoch)
model = torch.nn.Linear(8, 2)
trainer = Trainer(model, args, eval_dataset=range(90, 100), callbacks=[LoaderCheckpoint()])
trainer.train()

x, y = (torch.from_numpy(np.load(f"{name}.npy")[90:]) for name in "xy")
assert abs(trainer.state.best_metric - torch.nn.functional.cross_entropy(model(x), y)) < 1e-5
