"""Parses the command line, runs a subcommand, and turns its errors into an exit status."""

from __future__ import annotations

import argparse
import io
import sys
import textwrap
import warnings
from collections.abc import Sequence

from .._base.mistakes import hide_queries
from .._dali.building.release import package_version
from . import build, check, doctor, pack, report
from .data_options import as_options


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="sampletrack", description="Tools for data that dali_sampletrack reads."
    )
    parser.add_argument("--version", action="version", version=package_version())
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (check, pack, report, doctor, build):
        name = module.__name__.rpartition(".")[2]
        paragraphs = (module.__doc__ or "").split("\n\n")
        command = commands.add_parser(
            name,
            help=paragraphs[0],
            description="\n\n".join(textwrap.fill(one.strip(), 78) for one in paragraphs),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    # A name that the output's encoding lacks must not fail a command whose work is done.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            if not sys.warnoptions:
                warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _show_warning
            return int(args.run(args))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    except (ValueError, OSError, RuntimeError, ImportError) as error:
        hide_queries(error)
        print(f"sampletrack: {as_options(str(error))}", file=sys.stderr)
        return 2


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from tqdm import tqdm

    tqdm.write(f"sampletrack: warning: {message}", file=sys.stderr)
