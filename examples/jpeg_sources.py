"""Indices and per-sample losses for JPEGs that DALI's own file reader reads.

    python examples/jpeg_sources.py

It draws red and blue pictures with Pillow, files three in the wrong folder, and finds them by loss.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nvidia.dali import fn, pipeline_def
from PIL import Image
from torch.nn import functional as F

import dali_sampletrack as st

CLASSES = {"blue": (40, 60, 200), "red": (200, 60, 40)}
PICTURES, MISFILED, EPOCHS = 100, (13, 42, 77), 4


def draw_pictures(root: Path) -> list[str]:
    rng = np.random.default_rng(0)
    names = []
    for i in range(PICTURES):
        color = list(CLASSES.values())[i % 2]
        pixels = rng.normal(color, 30, size=(*rng.integers(24, 48, 2), 3)).clip(0, 255)
        folder = list(CLASSES)[(i + (i in MISFILED)) % 2]
        (root / folder).mkdir(exist_ok=True)
        names.append(f"{folder}/{i:03}.jpg")
        Image.fromarray(pixels.astype(np.uint8)).save(root / names[-1])
    return names


@pipeline_def(batch_size=16, num_threads=2, seed=0)
def pipe(root: Path, names: list[str], gpu: bool) -> Any:
    jpegs, labels = fn.readers.file(
        file_root=str(root),
        files=names,
        labels=[list(CLASSES).index(Path(name).parent.name) for name in names],
        shuffle_after_epoch=True,
        pad_last_batch=True,
    )
    images = fn.resize(fn.decoders.image(jpegs, device="mixed" if gpu else "cpu"), size=[16, 16])
    return images, labels.gpu() if gpu else labels


def main() -> None:
    gpu = 0 if torch.cuda.is_available() else None
    torch.manual_seed(0)
    net = torch.nn.Linear(3, len(CLASSES), device=gpu)
    optimizer = torch.optim.SGD(net.parameters(), lr=1.0)

    with tempfile.TemporaryDirectory() as folder:
        names = draw_pictures(Path(folder))
        losses = st.SampleWeights(len(names))
        loader = st.Iterator(
            pipe(Path(folder), names, gpu is not None, device_id=gpu),
            ["image", "label"],
            framework="torch",
            sources=st.SourceIndex(names),
            track=losses,
        )
        for _ in range(EPOCHS):
            for batch in loader:
                logits = net(batch["image"].float().mean(dim=(1, 2)) / 255)
                loss = F.cross_entropy(logits, batch["label"][:, 0].long(), reduction="none")
                optimizer.zero_grad()
                (loss * batch["valid"]).mean().backward()
                optimizer.step()
                losses.update(batch["index"], loss, valid=batch["valid"])

    print("The largest losses:")
    for index in losses.array.argsort()[::-1][:5].tolist():
        print(f"  {names[index]}  {float(losses.array[index]):.2f}")


if __name__ == "__main__":
    main()
