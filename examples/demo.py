"""Trains a digit classifier weighted by last epoch's loss, and finds the labels that are wrong.

    python examples/demo.py [FOLDER]

It needs scikit-learn, for its copy of the UCI handwritten digits (Alpaydin and Kaynak). It runs on
the GPU if CuPy finds one.
"""

import argparse
import importlib
import shlex
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from nvidia.dali import fn, pipeline_def
from sklearn.datasets import load_digits

import dali_sampletrack as st

FIELDS = ["*_x.npy", "*_y.npy"]
EPOCHS = 12
HELD_OUT = 360
FLIPPED = 60

Array = Any  # NumPy's or CuPy's


class Classifier:
    """Softmax regression. It multiplies by broadcasting, since CuPy's `@` would need cuBLAS."""

    def __init__(self, xp: ModuleType) -> None:
        self.xp = xp
        self.matrix = xp.zeros((64, 10), np.float32)
        self.bias = xp.zeros(10, np.float32)

    def logits(self, images: Array) -> Array:
        return (self._inputs(images) * self.matrix).sum(axis=1) + self.bias

    def step(
        self, images: Array, labels: Array, weights: Array, rate: float
    ) -> tuple[Array, Array]:
        """Descends the weighted loss, and returns each sample's logits and plain loss."""
        xp = self.xp
        logits = self.logits(images)
        shifted = logits - logits.max(axis=1, keepdims=True)
        log_probability = shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))
        target = labels[:, None] == xp.arange(10)
        gradient = (xp.exp(log_probability) - target) * weights[:, None] / len(weights)
        self.matrix -= rate * (self._inputs(images) * gradient[:, None, :]).sum(axis=0)
        self.bias -= rate * gradient.sum(axis=0)
        return logits, -(log_probability * target).sum(axis=1)

    @staticmethod
    def _inputs(images: Array) -> Array:
        return images.reshape(-1, 64, 1).astype(np.float32) / 16 - 0.3


def write_digits(folder: Path) -> tuple[dict[str, int], Array, Array]:
    """Saves the training set. Returns each flipped file's true digit, and the held-out set."""
    digits = load_digits()
    images, labels = digits.images.astype(np.uint8), digits.target.astype(np.int64)
    held_out, flipped, clean = np.split(
        st.order(len(labels), seed=0), [HELD_OUT, HELD_OUT + FLIPPED]
    )
    given = labels.copy()
    given[flipped] = (labels[flipped] + 1 + np.arange(FLIPPED) % 9) % 10

    folder.mkdir(parents=True, exist_ok=True)
    for i in [*flipped, *clean]:
        np.save(folder / f"{i:04}_x.npy", images[i])
        np.save(folder / f"{i:04}_y.npy", given[i])
    return {f"{i:04}_x.npy": int(labels[i]) for i in flipped}, images[held_out], labels[held_out]


@pipeline_def(batch_size=32, num_threads=2)
def pipe(folder: Path, device: str) -> Any:
    images, labels = fn.sampletrack.numpy_reader(
        file_root=folder, fields=FIELDS, seed=7, device=device
    )
    return images, labels


def train(
    folder: Path, losses: st.SampleWeights, dynamics: st.Dynamics, images: Array, labels: Array
) -> None:
    """Fills both tables, and prints the accuracy on `images` and `labels` after each epoch."""
    on_gpu = not isinstance(losses.array, np.ndarray)
    xp = importlib.import_module("cupy" if on_gpu else "numpy")
    pipeline = pipe(folder, "gpu", device_id=0) if on_gpu else pipe(folder, "cpu", device_id=None)
    loader = st.Iterator(pipeline, ["image", "label"], track=[losses, dynamics])
    model = Classifier(xp)
    images, labels = xp.asarray(images), xp.asarray(labels)

    print(f"\nTraining on the {'GPU' if on_gpu else 'CPU'}, weighted by last epoch's loss")
    print("  epoch  mean loss  held-out accuracy")
    for epoch in range(EPOCHS):
        rate = 1 - epoch / EPOCHS
        for batch in loader:
            index = batch["index"]
            # Wrong labels have the largest losses, and would take over training without a cap.
            weights = xp.clip(losses[index], 0.5, 1.5)
            logits, loss = model.step(batch["image"], batch["label"], weights, rate)
            losses.update(index, loss)
            dynamics.update(index, logits, batch["label"])
        accuracy = float((model.logits(images).argmax(axis=1) == labels).mean())
        print(f"  {epoch + 1:2}/{EPOCHS}  {float(losses.array.mean()):9.3f}  {accuracy:17.1%}")


def show_findings(
    dataset: st.Dataset, losses: st.SampleWeights, dynamics: st.Dynamics, flipped: dict[str, int]
) -> None:
    loss, label, predicted, margin = (
        column.tolist()
        for column in (losses.array, dynamics.label, dynamics.predicted, dynamics.margin)
    )
    print("\nThe hardest samples")
    print("  file        loss  label  predicted")
    for i in np.argsort(loss)[::-1][:8]:
        name = dataset.source_info(i)
        note = f"  flipped from {flipped[name]}" if name in flipped else ""
        print(f"  {name}  {loss[i]:4.2f}  {label[i]:5}  {predicted[i]:9}{note}")

    suspects = {dataset.source_info(i) for i in range(len(dataset)) if margin[i] < 0}
    print(
        f"\nA negative margin marks {len(suspects)} of {len(dataset):,} samples as suspects, "
        f"among them {len(suspects & flipped.keys())} of the {len(flipped)} flipped labels."
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "folder", nargs="?", type=Path, default="demo-output", help="default: demo-output"
    )
    out = parser.parse_args().folder
    data, table, page = out / "digits", out / "dynamics.npz", out / "report.html"

    try:
        flipped, held_out_images, held_out_labels = write_digits(data)
    except OSError as error:
        parser.error(f"cannot write to {out}: {error.strerror}")
    dataset = st.Dataset(data, fields=FIELDS)
    print(f"Saved {len(dataset):,} digits in {data}, with {len(flipped)} labels flipped on purpose")

    st.load_plugin()
    losses, dynamics = st.SampleWeights(len(dataset)), st.Dynamics(len(dataset))
    train(data, losses, dynamics, held_out_images, held_out_labels)
    show_findings(dataset, losses, dynamics, flipped)

    dynamics.save(table)
    command = ["report", str(table), "--data", str(data), "--fields", *FIELDS, "-o", str(page)]
    print(f"\n$ sampletrack {shlex.join(command)}", flush=True)
    status = subprocess.call([sys.executable, "-m", "dali_sampletrack", *command])
    if status == 0:
        print(f"\nSee the suspects in a browser: {page.resolve().as_uri()}")
    return status


if __name__ == "__main__":
    sys.exit(main())
