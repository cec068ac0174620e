"""Tests and times all that needs no DALI on a GPU host, and writes one results file.

It installs nothing. It needs a C++20 compiler, CMake, cuda.h and cufile.h (from a toolkit or from
NVIDIA's wheels), nanobind, pytest, CuPy, and PyTorch and JAX built for CUDA.
"""

import argparse
import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def steps(build, quick):
    """Each has a title, a share of the time, and commands. Time that one leaves, the next gets."""
    settings = ["PLUGIN=OFF", "BINDING=ON", "ZLIB=OFF"]
    configure = ["cmake", "-S", ROOT, "-B", build, f"-DPython_EXECUTABLE={sys.executable}"]
    configure += ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_UNITY_BUILD=ON", "--log-level=WARNING"]
    configure += [f"-DSAMPLETRACK_{setting}" for setting in settings]
    configure += [f"-DCMAKE_CXX_FLAGS_RELEASE=-O{0 if quick else 3} -DNDEBUG"]
    compile_ = ["cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0))]
    install = ["cmake", "--install", build, "--prefix", build / "site"]
    pytest = [sys.executable, "-m", "pytest", "-v", "--tb=short", "-o", "addopts="]
    pytest += ["--confcutdir=tests/gpu", "-p", "no:cacheprovider"]
    pytest += ["-o", "faulthandler_timeout=30"]  # If a test hangs, this shows where.
    tables = [f"tests/gpu/test_{name}.py" for name in ("kernels", "tables", "sample_table")]
    options = ["--quick"] * quick
    return [
        ("Build", 0.2, [configure, compile_, install]),
        ("Machine", 0.03, [[sys.executable, "-m", "benchmarks.gpu_common"]]),
        ("Correctness of st.Reader", 0.12, [[*pytest, "tests/gpu/test_reader.py"]]),
        ("Correctness of the tables", 0.25, [[*pytest, *tables]]),
        ("A table's step", 0.1, [[sys.executable, "-m", "benchmarks.gpu_tables", *options]]),
        ("Read speed and scaling", 0.3, [[sys.executable, "-m", "benchmarks.gpu_reads", *options]]),
    ]


def environment(build, scratch):
    paths = [build / "site", ROOT, ROOT / "tests", os.environ.get("PYTHONPATH")]
    variables = {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths))), "TMPDIR": scratch}
    defaults = {"PYTHONUNBUFFERED": "1", "CUFILE_LOGFILE_PATH": str(build / "cufile.log")}
    # The reader looks for the wheel beside itself, and this build is not installed there.
    for wheel in ("cu13", "cufile"):
        for folder in sys.path:
            if (path := Path(folder, "nvidia", wheel, "lib/libcufile.so.0")).exists():
                defaults["SAMPLETRACK_LIBCUFILE"] = str(path)
    return {**defaults, **os.environ, **variables}


def run(commands, env, deadline):
    """Returns the verdict, the output and the errors. Nothing that it started is left running."""
    verdict = "passed"
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        for command in commands:
            words = list(map(str, command))
            print("+", shlex.join(words), flush=True)
            try:
                process = subprocess.Popen(
                    words, cwd=ROOT, env=env, stdout=output, stderr=errors, start_new_session=True
                )
            except OSError as error:
                return f"FAILED: {error}", "", ""
            try:
                if code := process.wait(max(deadline - time.monotonic(), 0)):
                    verdict = f"FAILED with status {code}"
            except subprocess.TimeoutExpired:
                verdict = "FAILED: out of time"
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            if verdict != "passed":
                break
        texts = (os.pread(file.fileno(), 1 << 24, 0) for file in (output, errors))
        return verdict, *(text.decode(errors="replace").strip() for text in texts)


def fenced(text):
    return f"````\n{text[-20_000:]}\n````\n\n" if text else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=Path, default=Path("gpu-results.md"))
    parser.add_argument("--build", type=Path, default=ROOT / "build/gpu")
    parser.add_argument("--minutes", type=float, default=7.5, help="when to give up")
    parser.add_argument(
        "--quick", action="store_true", help="time tiny data, to check that it runs"
    )
    args = parser.parse_args()
    try:
        results = args.results.open("w", buffering=1)
    except OSError as error:
        parser.error(f"cannot write {args.results}: {error.strerror}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with results, tempfile.TemporaryDirectory() as scratch:
        results.write(f"# GPU results, {time.strftime('%Y-%m-%d')}\n\n")
        results.write("They are complete only if they end with a verdict.\n\n")
        try:
            failed = run_all(args, results, scratch)
            verdict = f"FAILED: {', '.join(failed)}" if failed else "every step passed"
        except KeyboardInterrupt:
            failed, verdict = True, "INTERRUPTED, so the remaining steps did not run"
        results.write(f"## Verdict: {verdict}\n")
    print(f"Verdict: {verdict}. The results are in {args.results}")
    return int(bool(failed))


def run_all(args, results, scratch):
    """Returns the titles of the steps that failed."""
    build, deadline, failed = args.build.resolve(), time.monotonic(), []
    for title, share, commands in steps(build, args.quick):
        start = time.monotonic()
        deadline += share * args.minutes * 60
        verdict, output, errors = run(commands, environment(build, scratch), deadline)
        if verdict != "passed":
            failed.append(title)
        summary = f"{title}: {verdict} ({time.monotonic() - start:.0f} s)"
        print(summary, flush=True)
        results.write(f"## {summary}\n\n")
        if title != "Build" or failed:
            output = re.sub(r".* PASSED .*\n", "", output)
            results.write(f"{output}\n\n" if "|---" in output else fenced(output))
            results.write(fenced("\n".join(dict.fromkeys(errors.splitlines()))))
        if failed and title in ("Build", "Machine"):
            print(errors[-2000:], flush=True)
            break
    return failed


if __name__ == "__main__":
    sys.exit(main())
