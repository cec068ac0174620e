import argparse
import signal
import subprocess
import sys
import tempfile

from gpu_double import machines

parser = argparse.ArgumentParser(
    prog="python -m gpu_double", description="Runs a command on the double; see docs/testing.md."
)
parser.add_argument(
    "--machine", choices=machines.MACHINES, default="gds", help="what cuFile finds (default: gds)"
)
parser.add_argument("command", nargs=argparse.REMAINDER, help="such as: python train.py")
args = parser.parse_args()
if not args.command:
    parser.error("give a command, such as: python train.py")
print(f"On the double of a GPU ({args.machine}): no read is direct.", file=sys.stderr, flush=True)
# Ctrl-C reaches the command too, which is left to clean up.
signal.signal(signal.SIGINT, lambda *_: None)
with tempfile.TemporaryDirectory() as folder:
    try:
        sys.exit(subprocess.call(args.command, env=machines.environment(folder, args.machine)))
    except OSError as error:
        parser.error(f"cannot run {args.command[0]}: {error.strerror}; a script needs `python`")
