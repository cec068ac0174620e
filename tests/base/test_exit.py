"""A program may end while its daemon threads are inside the binding."""

import re

import numpy as np
import pytest
from support.pipelines import python
from support.places import ROOT

# The interpreter's last object lets go of the GIL, so the threads do ask for it during shutdown.
PROGRAM = """
import contextlib, sys, threading, time
import dali_sampletrack as st

class Lingering:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

def repeat(started):
    while True:
        with contextlib.suppress(RuntimeError):
            {call}
        started.set()

dataset = st.Dataset(".")
for _ in range(3):
    started = threading.Event()
    threading.Thread(target=repeat, args=[started], daemon=True).start()
    started.wait()
sys.lingering = Lingering()
"""


@pytest.mark.parametrize(
    "call", ["dataset[0]", "dataset[1]", "st.Dataset('.')", "st.order(100_000, 1)"]
)
def test_a_daemon_thread_does_not_abort_the_exit(tmp_path, call):
    np.save(tmp_path / "0.npy", np.zeros(1 << 16))
    (tmp_path / "1.npy").touch()
    assert python("-c", PROGRAM.format(call=call), cwd=tmp_path).stderr == ""


def test_the_binding_releases_the_gil_in_that_one_way():
    """It covers the calls that need a GPU, too."""
    other_ways = "gil_scoped_release|Py_BEGIN_ALLOW_THREADS|PyEval_SaveThread"
    sources = (ROOT / "native/binding").iterdir()
    assert [path.name for path in sources if re.search(other_ways, path.read_text())] == [
        "released_gil.h"
    ]
