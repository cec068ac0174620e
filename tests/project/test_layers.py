"""The check of the C++ layers finds what it is there for. `make lint` runs it on the sources."""

import runpy

import pytest
from support.places import ROOT

fault = runpy.run_path(str(ROOT / "native/tests/layers.py"))["fault"]


@pytest.mark.parametrize(
    ("layer", "header", "allowed"),
    [
        ("reading", "dataset/dataset.h", True),
        ("binding", "gpu/trial.h", True),
        ("base", "array", True),
        ("formats", "dataset/dataset.h", False),
        ("binding", "operator/arguments.h", False),
        ("reading", "storage/local/private_files.h", False),
        ("reading", "formats/npy/stack_layout.h", False),
        ("formats", "fcntl.h", False),
        ("gpu", "dali/pipeline/operator/op_spec.h", False),
    ],
)
def test_an_include(layer, header, allowed):
    assert (fault(layer, header) is None) == allowed
