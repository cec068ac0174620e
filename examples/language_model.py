"""A tiny language model on two mixed corpora, which keeps a loss for each window.

    python examples/language_model.py FOLDER

FOLDER receives the tokens: the bytes of Python's own manual and source, in files with no header.
One stretch of the manual is overwritten with noise, and the losses find it.
"""

import argparse
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import torch
from nvidia.dali import fn, pipeline_def, types
from torch.nn import functional as F

import dali_sampletrack as st

CONTEXT, BATCH, SHARES = 64, 50, [0.7, 0.3]
NOISE = slice(6400, 6465)


def write_corpora(folder: Path) -> None:
    library = Path(sysconfig.get_path("stdlib"))
    texts = {
        "prose": " ".join(topics[name] for name in sorted(topics)).encode()[:200_000],
        "code": b"".join(path.read_bytes() for path in sorted(library.glob("[a-c]*.py")))[:100_000],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        tokens = np.frombuffer(text, np.uint8).astype(np.uint16)
        if name == "prose":
            tokens[NOISE] = np.random.default_rng(0).integers(0, 256, CONTEXT + 1)
        tokens.tofile(folder / f"{name}.bin")


@pipeline_def(batch_size=BATCH, num_threads=2, device_id=None)
def pipe(dataset: st.Dataset, options: dict[str, Any]) -> Any:
    return fn.cast(fn.sampletrack.reader(dataset, **options), dtype=types.INT64)


class Model(torch.nn.Module):
    """Predicts each byte from the four before it."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = torch.nn.Embedding(256, 24)
        self.mix = torch.nn.Conv1d(24, 96, 4)
        self.predict = torch.nn.Conv1d(96, 256, 1)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """Returns each window's loss."""
        inputs = F.pad(self.embed(windows[:, :-1]).transpose(1, 2), (3, 0))
        logits = self.predict(self.mix(inputs).relu())
        return F.cross_entropy(logits, windows[:, 1:], reduction="none").mean(dim=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_corpora(folder)

    # A window has one token more than the context, and shares that one with the next window.
    windows = {"dtype": "uint16", "window": CONTEXT + 1, "stride": CONTEXT}
    prose, code = (st.Dataset(folder / name, **windows) for name in ("prose.bin", "code.bin"))
    both = st.Dataset.concat([prose, code])
    held_out = np.arange(len(both)) % 20 == 19

    st.load_plugin()
    losses = st.SampleWeights(len(both), init=0)
    training = st.Iterator(
        pipe(both, {"subset": ~held_out, "seed": 7, "pad_last_batch": False}),
        ["tokens"],
        framework="torch",
        track=losses,
        sampler=st.MixtureSampler(both, SHARES),
    )
    validation = st.Iterator(
        pipe(both, {"subset": held_out, "shuffle": False}), ["tokens"], framework="torch"
    )

    torch.manual_seed(0)
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for done in range(50, 301, 50):
        from_prose = 0
        for batch in training.steps(50):  # It goes on where it stopped, across the epochs' ends.
            loss = model(batch["tokens"])
            optimizer.zero_grad()
            loss.mean().backward()
            optimizer.step()
            losses.update(batch["index"], loss)
            from_prose += int((batch["index"] < len(prose)).sum())
        with torch.no_grad():
            held = torch.cat([model(batch["tokens"]) for batch in validation])
        print(
            f"step {done}: {from_prose / (50 * BATCH):.1%} prose, validation loss {held.mean():.3f}"
        )

    training.end_epoch()
    print("The hardest window is", both.source_info(int(losses.array.argmax())))


if __name__ == "__main__":
    main()
