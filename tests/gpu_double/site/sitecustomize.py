"""Python imports this at start-up, in every process that has the double's environment."""

from gpu_double import hooks

hooks.install()
