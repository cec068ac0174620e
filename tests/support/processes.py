"""Runs a script as a real torchrun or multi-process JAX job that listens on 127.0.0.1 only.

    output = torchrun(script, 2, "--epochs", 3).finish()
    output = jax_job(script, 2, local_devices=2).finish()

The script starts its engine as it would on a cluster: `dist.init_process_group("gloo")` or
`jax.distributed.initialize()`. It can import the package and the modules under tests/.
"""

import contextlib
import functools
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LOOPBACK = "127.0.0.1"
TESTS = Path(__file__).resolve().parents[1]
PATIENCE = 60  # Seconds.


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def reserve_port(held):
    """While it is bound and not listening, a server may take it and nobody is handed it as free."""
    reservation = held.enter_context(socket.socket())
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((LOOPBACK, 0))
    return reservation.getsockname()[1]


class Running:
    """A started job. As a context manager, it kills whatever is left of it on exit."""

    def __init__(self, commands, env=None, cwd=None, held=None):
        paths = [str(TESTS.parent), str(TESTS), os.environ.get("PYTHONPATH")]
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "PYTHONUNBUFFERED": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            "JAX_PLATFORMS": "cpu",
            **{name: str(value) for name, value in (env or {}).items()},
        }
        self._held = held or contextlib.ExitStack()
        self._log = self._held.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self.processes = [
            subprocess.Popen(
                [sys.executable, __file__, *map(str, command)],
                env=environment,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=subprocess.STDOUT,
            )
            for command in commands
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._held.close()

    @property
    def output(self):
        """What all the processes have printed so far."""
        log = self._log.fileno()
        return os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")

    def finish(self, *, succeeds=True, timeout=240):
        """Waits for the job, asserts whether it succeeded, and returns its output."""
        deadline = time.monotonic() + timeout
        with self:
            while None in (codes := [process.poll() for process in self.processes]):
                if succeeds and any(codes):
                    break
                assert time.monotonic() < deadline, f"the job hangs:\n{self.output}"
                time.sleep(0.05)
            assert any(codes) != succeeds, f"the job ended with {codes}:\n{self.output}"
            return self.output

    def pids(self):
        """The launched processes that still run, and all their descendants."""
        found = [process.pid for process in self.processes if process.poll() is None]
        parents = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError, IndexError):
                parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
        for pid in found:
            found += [child for child, parent in parents.items() if parent == pid]
        return found

    def kill(self):
        """Sends SIGKILL to the whole job. torchrun's workers are not in its process group."""
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.processes:
            process.wait()


def plain(script, *args, env=None, cwd=None):
    """One process, in no job."""
    return Running([["plain", script, *args]], env, cwd)


def torchrun(script, processes, *args, max_restarts=0, env=None, cwd=None):
    options = [f"--nproc-per-node={processes}", f"--max-restarts={max_restarts}"]
    return Running([["torchrun", *options, script, *args]], env, cwd)


def jax_job(script, processes, *args, local_devices=1, env=None, cwd=None):
    port = reserve_port(held := contextlib.ExitStack())
    commands = [["jax", port, processes, rank, script, *args] for rank in range(processes)]
    return Running(commands, {"JAX_NUM_CPU_DEVICES": local_devices, **(env or {})}, cwd, held)


def _launch_torchrun(*argv):
    import torch.distributed as dist
    from torch.distributed.run import main

    # torchrun's store would listen on every interface. It shares a server that is on its port.
    listener = socket.create_server((LOOPBACK, 0))
    port = listener.getsockname()[1]
    server = dist.TCPStore(
        LOOPBACK,
        port,
        is_master=True,
        wait_for_workers=False,
        multi_tenant=True,
        master_listen_fd=listener.detach(),
    )
    main([f"--master-addr={LOOPBACK}", f"--master-port={server.port}", *argv])


def _launch_jax(port, processes, rank, script, *args):
    import jax
    from jax._src.lib import _jax

    # Stands in for a cluster's scheduler, from which JAX would learn the same.
    jax.distributed.initialize = functools.partial(
        jax.distributed.initialize,
        coordinator_address=f"{LOOPBACK}:{port}",
        coordinator_bind_address=f"{LOOPBACK}:{port}",
        num_processes=int(processes),
        process_id=int(rank),
        cluster_detection_method="deactivate",
    )
    # JAX has no setting for this, and would listen on the address of the host's name.
    _jax.make_gloo_tcp_collectives = functools.partial(
        _jax.make_gloo_tcp_collectives, hostname=LOOPBACK
    )
    _launch(script, *args)


def _launch(script, *args):
    sys.argv = [script, *args]
    sys.path[0] = str(Path(script).resolve().parent)
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    {"plain": _launch, "torchrun": _launch_torchrun, "jax": _launch_jax}[sys.argv[1]](*sys.argv[2:])
