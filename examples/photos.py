"""Trains on a folder of photos, and reports those that are probably in the wrong folder.

    python examples/photos.py PHOTOS

PHOTOS has a folder for each class, as in PHOTOS/cat/001.jpg. With none at hand,
examples/fashion_jpegs.py writes some. It needs PyTorch and Pillow. The network is small and starts
from nothing, so it wants a few hundred photos of each class; put your own in `network`.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
from nvidia.dali import fn, pipeline_def, types
from torch import nn

import dali_sampletrack as st

BATCH_SIZE = 64


@pipeline_def(batch_size=BATCH_SIZE, num_threads=4, seed=0)
def pipe(photos: st.Dataset, side: int, gpu: bool) -> Any:
    encoded, label = fn.sampletrack.reader(photos, seed=7, on_error="mask")
    image = fn.decoders.image(encoded, device="mixed" if gpu else "cpu", output_type=types.RGB)
    image = fn.crop_mirror_normalize(
        fn.resize(image, size=[side, side]), mean=[128], std=[64], mirror=fn.random.coin_flip()
    )
    return image, label.gpu() if gpu else label


def network(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in [(3, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(1024, classes))


def train(photos: st.Dataset, side: int, epochs: int) -> st.Dynamics:
    gpu = 0 if torch.cuda.is_available() else None
    torch.manual_seed(0)
    net = network(len(photos.classes)).to("cpu" if gpu is None else "cuda")
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-3)
    dynamics = st.Dynamics(len(photos))
    pipeline = pipe(photos, side, gpu is not None, device_id=gpu)
    loader = st.Iterator(pipeline, ["image", "label"], framework="torch", track=dynamics)
    for epoch in range(epochs):
        right = 0
        for batch in loader:
            labels = batch["label"][:, 0].long()
            logits = net(batch["image"])
            loss = nn.functional.cross_entropy(logits, labels, reduction="none")
            optimizer.zero_grad()
            (loss * batch["valid"]).mean().backward()
            optimizer.step()
            dynamics.update(batch["index"], logits, labels, valid=batch["valid"])
            right += ((logits.argmax(1) == labels) & batch["valid"]).sum()
        print(f"epoch {epoch + 1}/{epochs}: {right / len(photos):.1%} agree with their folder")
    return dynamics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="a folder with a folder for each class")
    parser.add_argument("--out", type=Path, default="photos-output", help="default: %(default)s")
    parser.add_argument("--epochs", type=int, default=8, help="default: %(default)s")
    parser.add_argument("--side", type=int, default=64, help="in pixels; default: %(default)s")
    args = parser.parse_args()
    try:
        photos = st.Dataset.from_files(args.photos)
    except (RuntimeError, ValueError) as error:
        parser.error(str(error))
    if len(photos.classes) < 2:
        parser.error(f"{args.photos} has one class, {photos.classes[0]}, and needs at least two")
    print(f"{len(photos):,} photos in {len(photos.classes)} classes")

    st.load_plugin()
    args.out.mkdir(parents=True, exist_ok=True)
    table = args.out / "dynamics.npz"
    train(photos, args.side, args.epochs).save(table)
    sys.stdout.flush()
    report = ["report", table, "--data", args.photos, "--format", "files"]
    sys.exit(subprocess.call([sys.executable, "-m", "dali_sampletrack", *report]))


if __name__ == "__main__":
    main()
