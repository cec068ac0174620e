"""Datasets as people really have them: make_cases.py writes each with its right result."""

import json
import os

import numpy as np
import pytest
from support import make_cases
from support.pipelines import assert_same, names, reader, samples

import dali_sampletrack as st
from dali_sampletrack._cli import main

CAUSES = {
    "dtype_longdouble": "<f16",
    "dtype_clongdouble": "<c32",
    "dtype_structured": 'columns are "x", "y"',
    "dtype_object": "object",
    "dtype_unicode": "<U4",
    "dtype_bytes": "|S4",
    "fault_truncated_tail": "promises 48 bytes of data but the file holds 40",
    "fault_truncated_half": "promises 262144 bytes of data but the file holds 131008",
    "fault_truncated_header": "inside its header",
    "fault_header_only": "the file holds 0",
    "fault_empty_file": "it is empty",
    "fault_lfs_pointer": "git lfs pull",
    "fault_shape_too_big": "promises 4800 bytes",
    "fault_shape_40gb": "promises 40000000000 bytes",
    "link_dangling": "link to a file that is missing",
    "list_label_column": "line 1",
    "mixed_dtype": "float64",
    "mixed_rank": "(2, 3, 4)",
    "pair_missing": "expected 2_y.npy",
    "pair_renamed": "expected 2_y.npy",
    "rows_unequal": "y.npy has 2 samples, but x.npy has 3",
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    out = tmp_path_factory.mktemp("cases")
    make_cases.main(out)
    found = {}
    for path in sorted(out.glob("*/case.json")):
        data = path.parent / "data"
        found[path.parent.name] = data, json.loads(path.read_text().replace("{data}", str(data)))
    assert len(found) == 85
    return found


def through_operator(arguments):
    pipeline = reader(name="reader", **arguments)
    outputs = [pipeline.run()[0] for _ in range(pipeline.epoch_size("reader"))]
    return [(names(output)[0], samples(output)[0]) for output in outputs]


def through_dataset(arguments):
    dataset = st.Dataset(**arguments)
    return [(dataset.source_info(i), sample) for i, sample in enumerate(dataset)]


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("read", [through_operator, through_dataset])
@pytest.mark.parametrize("number", range(85))
def test_case(cases, number, read):
    name, (data, case) = list(cases.items())[number]
    if "refuse" in case:
        with pytest.raises(RuntimeError) as error:
            read(case["reader"])
        assert case["refuse"] in str(error.value) and CAUSES[name] in str(error.value)
        return
    results = read(case["reader"])
    for (source, actual), file in zip(results, case["expect"], strict=True):
        assert data / source == data / file
        expected = np.load(data / file)
        assert_same(actual, expected["arr_0"] if file.endswith(".npz") else expected)


def test_check_agrees_with_every_case(cases, capsys):
    for name, (_, case) in cases.items():
        arguments = dict(case["reader"])
        command = [
            "check",
            os.fspath(arguments.pop("file_list", None) or arguments.pop("file_root")),
        ]
        for option, value in arguments.items():
            command += [f"--{option.replace('_', '-')}", *np.atleast_1d(value)]
        status = main(command)
        output = "".join(capsys.readouterr())
        if name == "list_label_column":  # The command needs no `columns` to recognise it.
            assert status == 0 and "labels       1 class of" in output
        elif "refuse" in case:
            assert status != 0 and case["refuse"] in output and CAUSES[name] in output, name
        else:
            assert status == 0 and f"samples      {len(case['expect'])}\n" in output, name
