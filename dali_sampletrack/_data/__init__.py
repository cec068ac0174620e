"""Datasets, their order and their packs, and the seam through which batches come."""
