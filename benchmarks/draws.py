"""Times each built-in sampler's draw of 10 million samples, beside the same draw in plain NumPy."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import dali_sampletrack as st
from dali_sampletrack._samplers import Sampler, context, draw

from . import command, plain_draws
from .figures import Goal, Ratio, Result, markdown

TARGET = 5
BATCH_SIZE = 256


def cases(size: int) -> dict[str, tuple[Sampler, Callable[..., Any]]]:
    rng = np.random.default_rng(0)
    losses = rng.exponential(size=size).astype(np.float32)
    classes, lengths = rng.integers(0, 1000, size), rng.integers(10, 2000, size).astype(float)
    tempered = {"alpha": 0.6, "beta": 0.4}
    return {
        "BalancedSampler": (
            st.BalancedSampler(classes),
            partial(plain_draws.balanced, classes=classes),
        ),
        "WeightedSampler": (
            st.WeightedSampler(losses),
            partial(plain_draws.weighted, whole=losses),
        ),
        "The same with alpha and beta": (
            st.WeightedSampler(losses, **tempered),
            partial(plain_draws.weighted, whole=losses, **tempered),
        ),
        "The same without replacement": (
            st.WeightedSampler(losses, replacement=False),
            partial(plain_draws.without_replacement, whole=losses),
        ),
        "BucketSampler": (
            st.BucketSampler(lengths),
            partial(plain_draws.bucket, lengths=lengths, batch_size=BATCH_SIZE),
        ),
        "PruningSampler": (
            st.PruningSampler(losses, 90),
            partial(plain_draws.pruning, losses=losses),
        ),
    }


def _timed(work: Callable[[], Any], result: Result) -> Any:
    start = time.perf_counter()
    order, _ = work()
    result.rates.append(1 / (time.perf_counter() - start))
    return order


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    args = parser.parse_args()
    lines, misses = [], []
    for title, (sampler, plain) in cases(args.size).items():
        ours, theirs = Result([], {}), Result([], {})
        for epoch in range(args.rounds):
            facts = {"seed": 7, "epoch": epoch, "size": args.size, "global_batch_size": BATCH_SIZE}
            order = _timed(partial(draw, sampler, **facts), ours)
            if not np.array_equal(order, _timed(partial(plain, context(**facts).rng), theirs)):
                raise RuntimeError(f"{title} gives another order")
        seconds = (f"{1 / one.median:.2f}" for one in (ours, theirs))
        lines.append([title, *seconds, Ratio(ours, theirs).times()])
        misses += Goal("it", "NumPy", TARGET).misses(title, {"it": ours, "NumPy": theirs})
    table = markdown(["Sampler", "Seconds", "In plain NumPy", f"Gain (target: {TARGET}x)"], lines)
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "draws.md").write_text(table)
    print(table)
    return command.verdict(misses)


if __name__ == "__main__":
    raise SystemExit(main())
