"""Runs the real DALI, CuPy and cuFile where there is no GPU, on the double of the CUDA driver.

    python -m gpu_double [--machine KIND] COMMAND...     # with tests/ on PYTHONPATH

`machines.environment` gives the same to a child process. docs/testing.md says what is real.
"""
