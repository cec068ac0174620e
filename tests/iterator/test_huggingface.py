"""The callback under the real Trainer."""

import gc
import shutil

import numpy as np
import pytest
import torch
from support import processes
from support.places import FIXTURES
from workers import huggingface_run
from workers.huggingface_run import SIZE, LoaderCheckpoint, trainer_in

import dali_sampletrack as st

pytestmark = pytest.mark.xdist_group("huggingface")
TWO_EPOCHS = [*st.order(SIZE, 7), *st.order(SIZE, 7, 1)]


@pytest.fixture(autouse=True)
def quick_collections():
    """Every call of train() collects garbage, which would visit all the frameworks' objects."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def folder(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(SIZE))
    return tmp_path


def trained(folder, *arguments, resume=None, **settings):
    trainer = trainer_in(folder, *arguments, **settings)
    trainer.train(resume)
    return trainer


def assert_same_end(one, other):
    assert one.state.global_step == other.state.global_step and one.state.epoch == 2
    np.testing.assert_allclose(one.losses.array, other.losses.array, 1e-4, 1e-6)
    torch.testing.assert_close(one.model.state_dict(), other.model.state_dict())


def test_the_last_epoch_is_committed_and_so_is_one_that_is_cut_short(folder):
    assert trained(folder, num_train_epochs=1).losses.seen.all()
    assert trained(folder, max_steps=3).losses.seen.sum() == 12


@pytest.mark.parametrize(
    ("accumulated", "stop_at"), [(1, 3), (1, 7), (1, 9), (3, 2), (3, 3), (3, 4)]
)
@pytest.mark.parametrize("asks", ["the schedule", "a later callback"])
def test_a_resumed_run_is_the_unbroken_one(folder, accumulated, stop_at, asks):
    settings = {"gradient_accumulation_steps": accumulated, "noise": 0.1}
    whole = trained(folder, **settings)
    if asks == "the schedule":
        settings |= {"save_strategy": "steps", "save_steps": stop_at, "save_total_limit": 1}
        settings |= {"restore_callback_states_from_checkpoint": True}
    first, second = trained(folder, stop_at, **settings), trained(folder, resume=True, **settings)
    assert first.read + second.read == whole.read == TWO_EPOCHS
    assert_same_end(second, whole)


def test_two_processes_save_and_one_resumes(folder):
    processes.torchrun(huggingface_run.__file__, 2, folder, 9).finish()
    assert_same_end(trained(folder, resume=True), trained(folder))


def test_a_checkpoint_that_was_moved(folder):
    trained(folder, 3)
    moved = str(shutil.move(folder / "out/checkpoint-3", folder / "kept"))
    trained(folder, 3)  # Another run's is now in its place.
    with pytest.raises(FileNotFoundError, match=r"LoaderCheckpoint\(folder\)"):
        trained(folder, resume=moved)
    settings = {
        "callback": LoaderCheckpoint(moved),
        "restore_callback_states_from_checkpoint": True,
    }
    assert trained(folder, resume=moved, **settings).read == TWO_EPOCHS[12:]


def test_a_stored_checkpoint(folder):
    trained(folder, 9)
    saved = folder / "out/checkpoint-9"
    ours, stored = (
        torch.load(at) for at in (saved / "sampletrack_loader.pt", FIXTURES / "huggingface_v1.pt")
    )
    torch.save({**stored, "token": ours["token"]}, saved / "sampletrack_loader.pt")
    assert_same_end(trained(folder, resume=True), trained(folder))


def test_another_global_batch_size_is_refused(folder):
    trained(folder, 3)
    with pytest.raises(ValueError, match="the trainer counts steps"):
        trained(folder, global_batch=6, resume=True)


def test_what_would_go_wrong_in_silence_is_refused(folder, monkeypatch):
    with pytest.raises(ValueError, match="enable_jit_checkpoint"):
        trainer_in(folder, enable_jit_checkpoint=True)
    trained(folder, 2, gradient_accumulation_steps=3)
    monkeypatch.setattr("dali_sampletrack.huggingface.transformers.__version__", "5.27.0")
    with pytest.raises(ValueError, match="no optimizer step for its last batches"):
        trained(folder, resume=True, gradient_accumulation_steps=3)
