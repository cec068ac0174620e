"""Five-fold segmentation with foreground patches, and one table of Dice scores for all folds.

    python examples/segmentation.py FOLDER

FOLDER receives noisy volumes of different shapes, each with a bright ball. One case's mask marks
the wrong place, and the scores find it.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nvidia.dali import fn, pipeline_def
from torch.nn import functional as F

import dali_sampletrack as st

CASES, FOLDS, WRONG_CASE = 20, 5, 13
OUTSIDE = 255  # The mask's value where a patch reaches past its volume.
PATCHES = {
    "crop": (16, 16, 16),
    "crop_centers": "*_fg.npy",
    "crop_center_prob": 0.67,
    "fill_value": [0, OUTSIDE],
}


def write_cases(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for case in range(CASES):
        shape = rng.integers((12, 40, 40), (32, 56, 56))
        centre = rng.integers(4, (shape[0] - 4, 14, 14))
        mask = ((np.indices(shape).T - centre).T ** 2).sum(axis=0) < 20
        image = mask + rng.normal(0, 0.4, shape)
        mask = np.flip(mask) if case == WRONG_CASE else mask
        np.save(folder / f"{case:02}_image.npy", image[None].astype(np.float32))
        np.save(folder / f"{case:02}_mask.npy", mask.astype(np.uint8))
        np.save(folder / f"{case:02}_fg.npy", np.argwhere(mask))


@pipeline_def(num_threads=2, device_id=None)
def pipe(cases: st.Dataset, options: dict[str, Any]) -> Any:
    image, mask = fn.sampletrack.reader(cases, **options)
    return image, mask


def train(loader: st.Iterator) -> torch.nn.Module:
    torch.manual_seed(0)
    net = torch.nn.Sequential(
        torch.nn.Conv3d(1, 4, 3, padding=1), torch.nn.LeakyReLU(), torch.nn.Conv3d(4, 2, 1)
    )
    optimizer = torch.optim.Adam(net.parameters(), lr=0.05)
    for batch in loader.steps(100):
        loss = F.cross_entropy(net(batch["image"]), batch["mask"].long(), ignore_index=OUTSIDE)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return net


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_cases(folder)

    st.load_plugin()
    cases = st.Dataset(folder, fields=["*_image.npy", "*_mask.npy"])
    dice = st.SampleWeights(len(cases), init=0)
    names = ["image", "mask"]
    for fold, held_out in enumerate(np.array_split(st.order(len(cases), seed=0), FOLDS)):
        others = np.setdiff1d(np.arange(len(cases)), held_out)
        patches = pipe(cases, {"subset": others, "seed": fold, **PATCHES}, batch_size=4)
        net = train(st.Iterator(patches, names, framework="torch"))

        whole = pipe(cases, {"subset": held_out, "shuffle": False}, batch_size=1)
        for batch in st.Iterator(whole, names, framework="torch", track=dice):
            found, marked = net(batch["image"]).argmax(dim=1), batch["mask"]
            score = 2 * (found * marked).sum() / (found.sum() + marked.sum())
            dice.update(batch["index"], score[None])
        print(f"fold {fold}: Dice {float(dice[held_out].mean()):.3f}")

    print("The worst case is", cases.source_info(int(dice.array.argmin())))


if __name__ == "__main__":
    main()
