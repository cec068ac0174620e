"""One rank of a torchrun job: `torch_ranks.py FOLDER SCENARIO ...`.

Each scenario's result goes to `<scenario>-<number of ranks>.<rank>.json`.
"""

import os
import signal
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from support.interrupting import ctrl_c, disturb
from workers.regression import (
    FEATURES,
    GLOBAL_BATCH,
    SEED,
    SIZE,
    STEPS,
    pipeline,
    refusal,
    write_result,
)

import dali_sampletrack as st
from dali_sampletrack._base import interrupts

EPOCHS = 3
SIGNALS = 40
SAMPLERS = {
    "weighted": lambda table: st.WeightedSampler(table, epoch_size=50),
    "pruning": lambda table: st.PruningSampler(table, epochs=8),
    "balanced": lambda table: st.BalancedSampler(np.arange(SIZE) % 7 == 0),
    "bucket": lambda table: st.BucketSampler(np.arange(SIZE) % 11 + 1),
}


class Rank:
    """The scenarios. With no process group, they give the results of a single process."""

    def __init__(self, folder):
        self.folder = folder
        self.rank = dist.get_rank() if dist.is_initialized() else 0
        self.world = dist.get_world_size() if dist.is_initialized() else 1

    def loader(self, track=None, sampler=None, data="data", **reader):
        shard = {
            "shard_id": self.rank,
            "num_shards": self.world,
            "batch_size": GLOBAL_BATCH // self.world,
        }
        pipe = pipeline(self.folder / data, **{**shard, **reader})
        return st.Iterator(pipe, ["x", "y"], framework="torch", track=track, sampler=sampler)

    def save(self, state, name):
        if self.rank == 0:
            torch.save(state, self.folder / f"{name}.partial")
            os.replace(self.folder / f"{name}.partial", self.folder / f"{name}.pt")

    def load(self, name):
        return torch.load(self.folder / f"{name}.pt", weights_only=True)

    def train(self, after_step=lambda run: None, resume=None):
        run = Training(self)
        if resume:
            run.load_state_dict(self.load(resume))
        for _ in range(run.loader.epoch, EPOCHS):
            for batch in run.loader:
                run.step(batch)
                after_step(run)
        return run.result()

    def train_until_killed(self):
        """Saves every third step. With 2 or 3 ranks, it waits for a SIGKILL past a save."""
        resume = "latest" if (self.folder / "latest.pt").exists() else None

        def after_step(run):
            if run.steps % 3 == 0:
                self.save(run.state_dict(), "latest")
            if run.steps == {2: 7, 3: 11}.get(self.world):
                write_result(self.folder, f"killed-{self.world}", self.rank, run.result())
                signal.pause()

        return self.train(after_step, resume)

    def save_every_step(self):
        return self.train(lambda run: self.save(run.state_dict(), f"step-{run.steps}"))

    def resume_every_step(self):
        return [self.train(resume=f"step-{step}") for step in range(1, EPOCHS * STEPS + 1)]

    def save_alone_in_mid_epoch(self):
        errors = []

        def after_step(run):
            if run.steps == 2 + self.rank * STEPS:
                with mock.patch.dict(os.environ, SAMPLETRACK_TIMEOUT="0.3"):
                    errors.append(refusal(run.loader.state_dict))

        return {**self.train(after_step), "errors": errors}

    def save_alone_between_epochs(self):
        run = Training(self)
        for epoch in range(EPOCHS):
            for batch in run.loader:
                run.step(batch)
            if self.rank == 0:
                self.save(run.state_dict(), f"epoch-{epoch}")
        dist.barrier()
        return self.train(resume="epoch-1")

    def validate_on_rank_zero(self):
        result = {}

        def after_step(run):
            if self.rank == 0 and run.steps == 6:
                table = st.SampleWeights(SIZE, device="cpu", distributed=False)
                for batch in self.loader(table, shard_id=0, num_shards=1):
                    table.update(batch["index"], batch["index"], valid=batch["valid"])
                result["validation"] = table.array

        return {**self.train(after_step), **result}

    def signals_in_commits(self):
        """At each epoch's end one rank takes a signal, whose handler saves and may then raise.

        It comes at some point of the commit, or while the rank waits for another that is late.
        """
        table = st.Dynamics(SIZE, device="cpu")
        loader = self.loader(table)
        saved, agreed = [], []

        def handle(*_):
            saved.append(loader.state_dict())
            if epoch % 4 < 2:
                ctrl_c()

        previous = signal.signal(signal.SIGALRM, handle)
        for epoch in range(SIGNALS + 8):
            for _ in range(len(loader)):
                batch = next(loader)
                table.update(batch["index"], batch["x"], batch["index"] % 2, batch["valid"])
            mine = self.rank == epoch % 2
            dist.barrier()
            if epoch >= SIGNALS:
                signal.setitimer(signal.ITIMER_REAL, 0.02 * mine)
                time.sleep(0.3 * (not mine))
                with mock.patch.object(interrupts, "_GRACE_SECONDS", 0.02):
                    disturb(loader.end_epoch, -1)
            elif mine:
                disturb(loader.end_epoch, epoch**2, lambda: signal.raise_signal(signal.SIGALRM))
            loader.end_epoch()
            signal.setitimer(signal.ITIMER_REAL, 0)
            agreed += [state == loader.state_dict() for state in saved]
            saved.clear()
        signal.signal(signal.SIGALRM, previous)
        return {"agreed": agreed, "epochs": table.epochs, "commits": table.state_dict()["commits"]}

    def signal_between_meetings(self):
        """A save is several meetings. A held signal falls due after the first has taken place."""
        tables = [st.SampleWeights(SIZE, device="cpu") for _ in range(2)]
        loader = self.loader(tables)
        index = next(loader)["index"]
        for value, table in enumerate(tables):
            table.update(index, np.full(len(index), value + 1.0))
        expected, flags = loader.state_dict(), []
        previous = signal.signal(signal.SIGALRM, lambda *_: flags.append(True))
        save_second = tables[1].state_dict

        def delayed():
            if self.rank == 1:
                signal.raise_signal(signal.SIGALRM)
            time.sleep(0.3 * (self.rank == 0))
            return save_second()

        with (
            mock.patch.object(tables[1], "state_dict", delayed),
            mock.patch.object(interrupts, "_GRACE_SECONDS", 0.02),
            mock.patch.dict(os.environ, SAMPLETRACK_TIMEOUT="20"),
        ):
            same = loader.state_dict() == expected
        signal.signal(signal.SIGALRM, previous)
        return [same, len(flags)]

    def save_at_different_steps(self):
        table = st.SampleWeights(SIZE, device="cpu")
        loader = self.loader(table)
        for _ in range(1 + self.rank):
            table.update(next(loader)["index"], np.ones(GLOBAL_BATCH // self.world))
        return [refusal(loader.state_dict), refusal(table.save, self.folder / "apart.npz")]

    def disagree(self):
        """Rank 1 differs from the others in one way at a time."""

        def start(table=False, sampler=None, state=None, everyone=None, **odd):
            track = st.SampleWeights(SIZE, device="cpu") if table else None
            loader = self.loader(track, sampler, **(everyone or (odd if self.rank == 1 else {})))
            if state and self.rank == 1:
                loader.load_state_dict(state)
            next(loader)

        def drift():
            loader = self.loader(
                sampler=lambda ctx: np.roll(range(SIZE), ctx.epoch * (self.rank == 1))
            )
            list(loader)
            next(loader)

        begun = self.loader()
        next(begun)
        return {
            "seed": refusal(start, seed=SEED + 1),
            "size": refusal(start, data="longer"),
            "table": refusal(start, data="longer", table=True),
            "batch size": refusal(start, batch_size=5),
            "drop_last": refusal(start, drop_last=True),
            "shard": refusal(start, shard_id=0),
            "restore": refusal(start, state=begun.state_dict()),
            "sampler": refusal(start, sampler=lambda ctx: np.arange(SIZE) // (1 + self.rank % 2)),
            "drift": refusal(drift),
            "unsharded": refusal(start, everyone={"shard_id": None, "num_shards": None}),
            "agreed": refusal(start),
        }

    def draw(self, name, resume=None):
        table = st.SampleWeights(SIZE, device="cpu")
        loader = self.loader(table, SAMPLERS[name](table))
        if resume:
            loader.load_state_dict(self.load(resume))
        steps = []
        for epoch in range(loader.epoch, EPOCHS):
            for step, batch in enumerate(loader):
                index, valid = batch["index"], batch["valid"]
                weight = batch.get("weight", torch.ones(len(index)))
                steps.append(list(zip(index[valid].tolist(), weight[valid].tolist(), strict=True)))
                table.update(index, (index * (epoch + 3)) % 8 + 1.0, valid=valid)
                if (epoch, step) == (1, 1) and not resume:
                    self.save(loader.state_dict(), f"{name}-{self.world}")
        return steps

    def draws(self):
        return {name: self.draw(name) for name in SAMPLERS}

    def resumed_draws(self):
        return {name: self.draw(name, resume=f"{name}-2") for name in SAMPLERS}


class Training:
    def __init__(self, rank):
        # Two entries of `marks` average over all steps, so any update lost or doubled moves them.
        self.marks = st.SampleWeights(SIZE, momentum=0.5, device="cpu")
        self.weights = st.SampleWeights(SIZE, momentum=0.5, clip=(0.5, 2.0), device="cpu")
        self.loader = rank.loader([self.weights, self.marks])
        self.net = torch.nn.Linear(FEATURES, 1, dtype=torch.float64)
        for parameter in self.net.parameters():
            torch.nn.init.zeros_(parameter)
        wrap = torch.nn.parallel.DistributedDataParallel if rank.world > 1 else lambda net: net
        self.model = wrap(self.net)
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=0.02, momentum=0.5)
        self.steps, self.seen, self.batch_size = 0, [], GLOBAL_BATCH // rank.world

    def step(self, batch):
        index, valid = batch["index"], batch["valid"]
        loss = (self.model(batch["x"])[:, 0] - batch["y"]) ** 2
        self.optimizer.zero_grad()
        ((loss * self.weights[index] * valid).sum() / self.batch_size).backward()
        self.optimizer.step()
        self.weights.update(index, loss, valid=valid)
        self.marks.update(index % 2, index + 100.0 * self.steps, valid=valid)
        self.steps += 1
        self.seen.append(index[valid].tolist())

    def state_dict(self):
        parts = {name: getattr(self, name).state_dict() for name in ("net", "optimizer", "loader")}
        return {**parts, "steps": self.steps}

    def load_state_dict(self, state):
        for name in ("net", "optimizer", "loader"):
            getattr(self, name).load_state_dict(state[name])
        self.steps = state["steps"]

    def result(self):
        parameters = [parameter.detach().numpy().ravel() for parameter in self.net.parameters()]
        outcome = np.concatenate([*parameters, self.weights.array, self.marks.array])
        return {"seen": self.seen, "outcome": outcome}


if __name__ == "__main__":
    dist.init_process_group("gloo")
    me = Rank(Path(sys.argv[1]))
    for scenario in sys.argv[2:]:
        write_result(me.folder, f"{scenario}-{me.world}", me.rank, getattr(me, scenario)())
        dist.barrier()
    dist.destroy_process_group()
