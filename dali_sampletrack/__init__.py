"""A fast, exact, resumable NumPy reader for NVIDIA DALI."""
