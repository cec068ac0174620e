"""The callback under the real Trainer."""

import gc
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from support import processes
from support.places import FIXTURES
from workers import huggingface_run
from workers.huggingface_run import SIZE, LoaderCheckpoint, trainer_in
from workers.regression import read_results

import dali_sampletrack as st

pytestmark = pytest.mark.xdist_group("huggingface")
TWO_EPOCHS = [*st.order(SIZE, 7), *st.order(SIZE, 7, 1)]
EACH_ONCE = [[*range(SIZE)], [*range(SIZE)], (SIZE - 1) / 2]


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
    for results in read_results(folder, "results", 2):
        assert results["evaluated"] == [EACH_ONCE] * 8
        refused, read = results["parallel"]
        assert "tensor, context or pipeline parallelism" in refused and "group=" in refused
        assert read == TWO_EPOCHS[:SIZE]


@pytest.mark.parametrize("reader", [{}, {"pad_last_batch": True}], ids=str)
@pytest.mark.parametrize("batch_size", [4, 8, 19])
def test_evaluation_counts_each_sample_once(folder, batch_size, reader):
    assert huggingface_run.evaluate(folder, batch_size, **reader) == EACH_ONCE


def test_what_needs_the_callback_says_so(folder):
    with pytest.raises(ValueError, match=r"tracked tables.*LoaderCheckpoint"):
        trained(folder, callback=False)
    with pytest.raises(ValueError, match=r"saves checkpoints.*LoaderCheckpoint"):
        trained(folder, callback=False, save_strategy="steps")
    trained(folder, 3)
    with pytest.raises(ValueError, match=r"resumes from a checkpoint.*LoaderCheckpoint"):
        trained(folder, callback=False, resume=True)


def test_an_epoch_that_is_stopped_early_is_committed_and_left(folder):
    class Skip(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_epoch_stop = state.global_step == 2

    trainer = trainer_in(folder, 5)
    trainer.add_callback(Skip())
    trainer.train()
    assert trainer.read == [*TWO_EPOCHS[:8], *TWO_EPOCHS[SIZE : SIZE + 12]]
    assert trainer.losses.state_dict()["commits"] == 2
    with pytest.raises(ValueError, match="stopped early by should_epoch_stop"):
        trained(folder, resume=True)


def test_each_trial_of_a_search_starts_afresh_and_saves_in_its_own_folder(folder, monkeypatch):
    def linear():
        torch.manual_seed(0)
        return torch.nn.Linear(1, 1)

    trainer, whole = trainer_in(folder, save_strategy="epoch"), trained(folder)
    # What hyperparameter_search(backend="optuna") sets up before it calls train().
    trainer.model_init, trainer.hp_space = linear, lambda trial: {}
    trainer.hp_search_backend = transformers.trainer_utils.HPSearchBackend.OPTUNA
    monkeypatch.setattr("transformers.integrations.hp_params", lambda trial: {})
    for number in range(2):
        trainer.train(trial=SimpleNamespace(number=number, params={}))
        assert_same_end(trainer, whole)
        assert len([*folder.glob(f"out/run-{number}/checkpoint-*/sampletrack_loader.pt")]) == 2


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
