"""Exchanges between the ranks of a torch.distributed or JAX job."""
