"""Other processes, forks, and ending while the store does not answer."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.cloud.reading import pipeline_of, write_numbered
from support.pipelines import python
from support.places import ROOT
from support.processes import PATIENCE, wait_until

import dali_sampletrack as st

COUNT = 12


@pytest.fixture
def url(bucket):
    return bucket.upload(write_numbered("data", COUNT))


def test_a_serialized_pipeline_runs_in_another_process(url):
    pipeline_of(st.Dataset(url), COUNT).serialize(filename="pipeline.bin")
    script = """if True:
        import dali_sampletrack as st, nvidia.dali
        st.load_plugin()
        x, _ = nvidia.dali.Pipeline.deserialize(filename="pipeline.bin", device_id=None).run()
        print(x.as_array()[:, 0].tolist())"""
    assert python("-c", script).stdout.strip() == str(st.order(COUNT, 7).tolist())


def test_a_run_on_a_disk_resumes_on_a_bucket(url):
    first, second = (
        st.Iterator(pipeline_of(st.Dataset(root), return_index=False), ["x"])
        for root in ("data", url)
    )
    next(first)
    second.load_state_dict(first.state_dict())
    assert [i for batch in second for i in batch["x"][:, 0]] == st.order(COUNT, 7)[4:].tolist()


def test_forked_children_and_their_parent_read_one_dataset_at_once(url):
    script = """if True:
        import os, signal, sys, dali_sampletrack as st
        dataset, children = st.Dataset(sys.argv[1]), []
        def read():
            signal.alarm(60)
            assert all((dataset[i] == i).all() for i in [*range(len(dataset))] * 3)
        read()
        for _ in range(2):
            if (child := os.fork()) == 0:
                read()
                sys.exit(0)
            children.append(child)
        read()
        assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]
        read()"""
    python("-c", script, url)


STALLED = """
import sys, dali_sampletrack as st
dataset = st.Dataset(sys.argv[1])
{before}
print("ready", flush=True)
input()
{after}
"""
LOADER = """
from support.cloud.reading import pipeline_of
loader = st.Iterator(pipeline_of(dataset, return_index=False), ["x"])
next(loader)
"""


def running_in(group):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, own = stat.read_text().rpartition(")")[2].split()[:3]
            found += [stat.parent.name] * (state != "Z" and int(own) == group)
    return found


@pytest.mark.parametrize(
    ("before", "after", "interrupt"),
    [
        ("", "st.Dataset(sys.argv[1])", True),
        ("", "dataset[-1]", True),
        (LOADER, "while True: list(loader)", True),
        (LOADER, "input()", False),
    ],
    ids=["Ctrl-C in a listing", "Ctrl-C in a read", "Ctrl-C in a loop", "exit"],
)
def test_a_stalled_store_does_not_keep_the_program_alive(bucket, url, before, after, interrupt):
    def say(program):
        program.stdin.write("\n")
        program.stdin.flush()

    # With slow answers, the reader is still reading ahead when the store stalls.
    bucket.inject(delay=0.3 * bool(before))
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    with subprocess.Popen(
        [sys.executable, "-c", STALLED.format(before=before, after=after), url],
        # A program that waited for the store would take ten times as long as the test waits.
        env={**os.environ, "PYTHONPATH": paths, "SAMPLETRACK_CLOUD_TIMEOUT": str(10 * PATIENCE)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as program:
        try:
            assert program.stdout.readline() == "ready\n"
            bucket.inject(stall=True)
            say(program)
            if interrupt:
                wait_until(lambda: any(request.status is None for request in bucket.requests()))
            bucket.settle()
            if interrupt:
                os.killpg(program.pid, signal.SIGINT)
            else:
                say(program)
            assert program.wait(PATIENCE) == (-signal.SIGINT if interrupt else 0)
            wait_until(lambda: not running_in(program.pid))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)
