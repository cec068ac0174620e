"""Loads the operator into DALI."""

from __future__ import annotations

import atexit
import threading
from pathlib import Path

from .._base.binding import native
from .._base.kept import cache_home
from .._data.dataset import describe_for_operator
from . import shutdown, stock_iterators
from .building import builds
from .building.release import usable_dali

_lock = threading.Lock()


def library_path() -> Path:
    """Returns the plugin's shared library, for `plugin_manager.load_library` or DALI's C API.

    If the one that was installed is for another release of DALI, this compiles one, once.
    """
    dali = usable_dali()
    stock_iterators.install()  # Whoever asks is about to load the readers, perhaps by themselves.
    shutdown.install()
    native.set_describer(describe_for_operator)
    return builds.existing(dali) or builds.build(dali, cache_home())


def load_plugin() -> None:
    """Makes the readers in `fn.sampletrack` available. Calling it again does nothing.

    It compiles the operator if the installed DALI needs that, or raises `ImportError`.
    """
    usable_dali()
    from nvidia.dali import fn, ops, plugin_manager

    from . import ops_class, readers

    with _lock:
        if not readers.is_installed(fn):
            plugin_manager.load_library(str(library_path()))
            ops_class.install(ops)
            readers.install(fn)
            # It runs before DALI's own handler, which waits for the batches in flight.
            atexit.register(native.hurry_cloud_requests)
