"""The resumable training loop of the examples, as it stands there."""

from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples/resumable.py"


def test_it_trains_on_the_gpu_through_cufile_and_resumes(cupy, tmp_path, monkeypatch, warned):
    program = EXAMPLE.read_text()
    monkeypatch.chdir(tmp_path)
    # "auto" would not choose cuFile for such small samples, nor where it has no direct path.
    program = program.replace("seed=7", 'seed=7, gds="on"')
    runs = [{}, {}]
    for run in runs:
        np.random.seed(0)
        exec(program, run)

    first, resumed = runs
    assert all(tensor.is_cuda for tensor in first["b"].values())
    assert isinstance(first["weights"].array, cupy.ndarray)
    assert "cuFile" in warned()
    x, y = map(np.stack, zip(*(first["dataset"][i] for i in range(500)), strict=True))
    weight, bias = (one.detach().cpu().numpy() for one in first["net"].parameters())
    assert ((x @ weight.T + bias).argmax(1) == y).mean() > 0.85
    # Each sample's weight is its loss, which is high near the boundary between the classes.
    assert np.corrcoef(first["weights"].array.get(), abs(x[:, 0]))[0, 1] < -0.5
    assert "b" not in resumed
    assert resumed["weights"].array.tolist() == first["weights"].array.tolist()
