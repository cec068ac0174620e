from support.gpu_fixtures import cupy, last_gpu, never_waits  # noqa: F401
