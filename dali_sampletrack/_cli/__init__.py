"""The `sampletrack` command: one module for each subcommand."""

from .parser import main

__all__ = ["main"]
