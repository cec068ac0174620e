"""Runs clang-tidy on all the C++: tidy.py BUILD_FOLDER JOBS.

Parsing the standard, DALI and GoogleTest headers takes most of its time, so sources that are
built together are checked as one translation unit.
"""

from __future__ import annotations

import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind
from layers import LIBRARY

ROOT = Path(__file__).resolve().parents[2]


def flags(build: Path) -> list[str]:
    found = dict(re.findall(r"set\((\w+) \[==\[(.*)\]==\]\)", (build / "dali.cmake").read_text()))
    system = [found["DALI_INCLUDE"], *found["CUDA_INCLUDES"].split(";")]
    system += [nanobind.include_dir(), sysconfig.get_path("include")]
    texts = ("SAMPLETRACK_DALI_VERSION", "PLUGIN_PATH")
    texts += ("MACHINE_FILES",)
    return [
        "-std=c++20",
        f"-I{ROOT / 'native'}",
        f"-I{ROOT / 'native/tests'}",
        *(f"-isystem{folder}" for folder in system),
        *(f'-D{name}=""' for name in texts),
        "-DSAMPLETRACK_DALI_CUDA=0",
    ]


def main() -> int:
    build, jobs = Path(sys.argv[1]), int(sys.argv[2])
    sources = [*sorted(ROOT.glob("native/**/*.cc")), *sorted(ROOT.glob("benchmarks/*.cc"))]
    groups = {
        "library": LIBRARY,
        "binding": ["binding"],
        "operator": ["operator"],
        "hosted_double": ["tests/double/hosted"],
        "test_support": ["tests/support", "tests/fuzz"],
        "host_tests": [f"tests/{layer}" for layer in LIBRARY if layer != "gpu"],
    }
    units, joined = [], []
    for name, folders in groups.items():
        members = [p for folder in folders for p in sorted(ROOT.glob(f"native/{folder}/**/*.cc"))]
        units.append(build / f"{name}.cc")
        units[-1].write_text("".join(f'#include "{path}"  // NOLINT\n' for path in members))
        joined += members
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]

    def check(path: Path) -> bool:
        done = subprocess.run([*command, path, "--", *flags(build)], capture_output=True, text=True)
        if done.returncode:
            print(done.stdout, done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(jobs) as pool:
        passed = list(pool.map(check, [*units, *(path for path in sources if path not in joined)]))
    print(f"clang-tidy: {len(sources)} files, {'no findings' if all(passed) else 'FAILED'}")
    return int(not all(passed))


if __name__ == "__main__":
    raise SystemExit(main())
