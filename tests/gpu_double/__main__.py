import argparse
import subprocess
import sys
import tempfile

from gpu_double import machines

parser = argparse.ArgumentParser(prog="python -m gpu_double")
parser.add_argument("--machine", choices=machines.MACHINES, default="gds")
parser.add_argument("command", nargs=argparse.REMAINDER)
args = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    sys.exit(subprocess.call(args.command, env=machines.environment(folder, args.machine)))
