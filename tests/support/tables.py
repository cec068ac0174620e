"""A table's committed arrays, on the host whatever its device."""

import numpy as np

import dali_sampletrack as st
from dali_sampletrack._tables.table import contents_of

DYNAMICS = ("margin", "confidence", "variability", "forgetting", "epochs", "label", "predicted")


def on_host(table):
    """The weights, or a dict of the properties of a Dynamics."""
    if isinstance(table, st.Dynamics):
        return contents_of(table).host_columns(*DYNAMICS)
    return contents_of(table).host_columns("weights")["weights"]


def seen_in(table):
    return contents_of(table).host_columns("seen")["seen"]


def save_weights(values, size=None):
    table = st.SampleWeights(size or len(values), device="cpu")
    table.update(np.arange(len(values)), np.asarray(values, np.float32))
    table.commit()
    table.save("table.npz")
    return table
