"""Compile the operator for the installed DALI now, if it needs that, as in a Dockerfile."""

import argparse
import os

from .._base.binding import library_folder
from .._dali import builds
from .._dali.release import prebuilt_for, usable_dali


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(args: argparse.Namespace) -> int:
    dali = usable_dali()
    if dali == prebuilt_for():
        print(f"The installed operator fits {dali}, so there is nothing to compile")
        return 0
    # An image is often run by another user, or with another home, than built it.
    is_shared = os.access(library_folder(), os.W_OK)
    path = builds.build(dali, builds.installation_home() if is_shared else builds.cache_home())
    print(f"The operator for {dali} is {path}")
    return 0
