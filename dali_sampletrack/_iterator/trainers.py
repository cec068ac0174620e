"""Notices that a Lightning Trainer is saving an iterator without our callback."""

import inspect
import warnings


def warn_if_lightning_saves() -> None:
    """Call it directly from `state_dict`.

    A Trainer tells a loader nothing of itself, so the caller's module is the only sign. Its entry
    point for callbacks would put ours into every Trainer that runs in the same environment.
    """
    frame = inspect.currentframe()
    caller = frame and frame.f_back and frame.f_back.f_back
    module = caller.f_globals.get("__name__", "") if caller else ""
    del frame
    # Only a Trainer needs the callback: Fabric restores the iterator rightly.
    if module.startswith(("lightning.pytorch.", "pytorch_lightning.")):
        warnings.warn(
            "Lightning is saving this iterator without LoaderCheckpoint, so a run resumed from "
            "the checkpoint may repeat samples and lose the tracked tables; pass "
            "callbacks=[dali_sampletrack.lightning.LoaderCheckpoint()] to a lightning.Trainer",
            RuntimeWarning,
            stacklevel=3,
        )
