"""The race against other readers: `python -m benchmarks.races`."""
