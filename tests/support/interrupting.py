"""Runs a handler at each point of a call in turn, as a signal might."""

import gc
import itertools
import sys

import numpy as np

# Built-ins that change nothing, so that the point after one stands for those before and in it.
_READERS = {"isinstance", "hasattr", "len", "vars", "min", "max", "get", "items", "keys", "values"}
_READERS |= {"asarray", "frombuffer", "reshape", "copy"}


class Interrupt(KeyboardInterrupt):
    """Unlike its parent, it does not stop pytest if it escapes."""


def ctrl_c():
    raise Interrupt


def disturb(call, point, handler=ctrl_c):
    """Calls `handler` at the `point`th entry to or exit from a function within `call()`.

    Returns whether there was such a point, and the call's result or the Interrupt. The exit from
    `call` itself does not count: what comes then is the caller's to deal with.
    """
    caller, points, reached = sys._getframe(), itertools.count(), []

    def profile(frame, event, function):
        if event == "c_call" and function.__name__ == "__exit__":
            return  # No signal can keep `with lock:` from releasing it.
        if event == "c_call" and function.__name__ in _READERS:
            return
        if frame.f_code.co_filename == "<frozen abc>":
            return  # It is isinstance() at work.
        outside = frame is caller or (event == "return" and frame.f_back is caller)
        if not outside and next(points) == point:
            reached.append(True)
            handler()

    gc.disable()  # Other objects' finalizers would move the points about.
    sys.setprofile(profile)
    try:
        result = call()
    except (Interrupt, StopIteration) as error:
        result = error
    finally:
        sys.setprofile(None)
        gc.enable()
    return bool(reached), result


def at_every_point(trial):
    """Calls `trial(disturbed)` until `disturbed(call, handler)` finds no point left."""
    for point in itertools.count():
        reached = []

        def disturbed(call, handler=ctrl_c, point=point, reached=reached):
            hit, result = disturb(call, point, handler)
            reached.append(hit)
            return result

        try:
            trial(disturbed)
        except Exception as error:
            raise AssertionError(f"after an interrupt at point {point}") from error
        if not any(reached):
            assert point > 5
            return


def stage(table, index, valid=None, scale=1.0):
    """Stages values that depend on the sample alone, in either kind of table."""
    index = np.asarray(index)
    if hasattr(table, "margin"):
        table.update(index, np.stack([index % 5 * scale, index % 3], 1), index % 2, valid)
    else:
        table.update(index, (index + 1) * scale, valid)
