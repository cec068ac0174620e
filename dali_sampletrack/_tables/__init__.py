"""Tables with an entry for each sample, on NumPy or CuPy."""
