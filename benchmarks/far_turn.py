"""One turn of one reader on far storage, in a process of its own."""

from __future__ import annotations

import io
import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .contenders import STOCK, Settings, dense_batches, index_batches, pipeline_of
from .far_storage import BUCKET, Environment, counts
from .workloads import WORKLOADS

OURS, OUR_FILES = "fn.sampletrack.numpy_reader", "fn.sampletrack.file_reader"
BOTO = "DataLoader over boto3"
WORKLOAD = WORKLOADS["medium"]
EPOCH = WORKLOAD.count // WORKLOAD.batch_size  # in batches
AHEAD = 16  # at least as many batches as a DALI pipeline reads ahead here


@dataclass(frozen=True)
class Span:
    """Batches to time: `step` at a time, until `seconds` have passed or there are `most`."""

    step: int = 1
    seconds: float = 0
    most: int = sys.maxsize
    drained: int = AHEAD  # are taken first, untimed, so that nobody starts with a lead


@dataclass(frozen=True)
class Plan:
    reader: str
    root: str
    spans: list[Span]
    settings: Settings = field(default_factory=dict)
    busy: bool = False  # a pure-Python thread runs throughout
    checked: int = 4  # batches after the last span, besides the last batch of each


@dataclass(frozen=True)
class Turn:
    first_batch: float  # seconds from defining the reader
    rates: list[float]  # samples a second, in each span
    timed_calls: float  # opens or requests for each sample, within the spans
    calls: dict[str, int]  # by kind, in the whole turn
    samples: int  # in the whole turn


class _Objects:
    def __init__(self) -> None:
        import boto3

        # It has no connection yet, so each forked worker makes its own.
        self._client = boto3.client(
            "s3",
            endpoint_url=os.environ["AWS_ENDPOINT_URL"],
            aws_access_key_id=os.environ["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
            region_name=os.environ["AWS_DEFAULT_REGION"],
        )
        self._keys = [f"{WORKLOAD.folder}/{name}" for name in WORKLOAD.names()]

    def __getitem__(self, index: int) -> Any:
        body = self._client.get_object(Bucket=BUCKET, Key=self._keys[index])["Body"]
        return np.load(io.BytesIO(body.read()))


def _loader(plan: Plan) -> Iterator[Any]:
    import torch

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    objects: Any = _Objects()
    yield from torch.utils.data.DataLoader(
        objects,
        batch_sampler=index_batches(WORKLOAD),
        multiprocessing_context="fork",
        **plan.settings,
    )


def _graph(plan: Plan) -> Any:
    from nvidia.dali import fn

    shared = {"file_root": plan.root, **plan.settings}
    if plan.reader == STOCK:
        return fn.readers.numpy(shuffle_after_epoch=True, **shared)
    shared |= {"seed": 0, "drop_last": True}
    if plan.reader == OUR_FILES:
        return fn.sampletrack.file_reader(files=WORKLOAD.names(), shuffle=True, **shared)[0]
    return fn.sampletrack.numpy_reader(**shared)


def _pipeline(plan: Plan) -> Iterator[Any]:
    yield from dense_batches(pipeline_of(WORKLOAD.batch_size, lambda: _graph(plan)))


def _open(plan: Plan) -> Iterator[Any]:
    """Imports the reader's framework. The rest of its start is left to the first batch."""
    if plan.reader == BOTO:
        import torch  # noqa: F401

        return _loader(plan)
    import dali_sampletrack as st

    st.load_plugin()
    return _pipeline(plan)


def _check(batch: Any, checksums: set[int]) -> None:
    size = int(np.prod(WORKLOAD.shape)) * np.dtype(WORKLOAD.dtype).itemsize
    # A file reader's samples start with the header.
    found = {zlib.crc32(sample.tobytes()[-size:]) for sample in np.asarray(batch)}
    # The stock reader's batches run across epochs, so one may hold a few samples twice.
    if len(batch) != WORKLOAD.batch_size or len(found) < 0.9 * len(batch) or found - checksums:
        raise RuntimeError("a batch is not full of the dataset's samples")


def _spin() -> None:
    for _ in itertools.count():
        pass


def _measure(plan: Plan, batches: Iterator[Any], checksums: set[int]) -> Turn:
    if plan.busy:
        threading.Thread(target=_spin, daemon=True).start()
    at_start, began = counts(), time.perf_counter()
    batch = next(batches)
    first_batch = time.perf_counter() - began

    rates, timed, timed_calls = [], 0, 0
    for span in plan.spans:
        for _ in range(span.drained):
            next(batches)
        before, began, steps = counts(), time.perf_counter(), 0
        while not steps or (time.perf_counter() - began < span.seconds and steps < span.most):
            for _ in range(span.step):
                batch = next(batches)
            steps += span.step
        rates.append(steps * WORKLOAD.batch_size / (time.perf_counter() - began))
        timed_calls += (counts() - before).total()
        timed += steps
        _check(batch, checksums)  # Never before or within a span, where it would give a lead.
    for _ in range(plan.checked):
        _check(next(batches), checksums)

    taken = 1 + sum(span.drained for span in plan.spans) + timed + plan.checked
    per_sample = timed_calls / (timed * WORKLOAD.batch_size)
    calls = dict(counts() - at_start)
    return Turn(first_batch, rates, per_sample, calls, taken * WORKLOAD.batch_size)


def take(plan: Plan, data: Path, environment: Environment) -> Turn:
    done = subprocess.run(
        [sys.executable, "-m", __spec__.name, data, json.dumps(asdict(plan))],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        timeout=300,
    )
    if done.returncode:
        raise RuntimeError(f"{plan.reader} {plan.settings} ended with {done.returncode}; see above")
    return Turn(**json.loads(done.stdout.splitlines()[-1]))


def _main(data: str, text: str) -> None:
    fields = json.loads(text)
    plan = Plan(**fields | {"spans": [Span(**span) for span in fields["spans"]]})
    batches = _open(plan)
    turn = _measure(plan, batches, WORKLOAD.checksums(Path(data)))
    print(json.dumps(asdict(turn)), flush=True)
    if plan.reader in (STOCK, BOTO):  # They would take seconds to finish their prefetching.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        workers = multiprocessing.active_children()
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()
        os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
