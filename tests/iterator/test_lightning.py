"""LoaderCheckpoint: a resumed run must equal one that was never interrupted."""

from unittest import mock

import lightning as L
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LearningRateFinder, ModelCheckpoint
from support.places import WORKERS
from support.processes import torchrun
from workers.lightning_model import EVALUATED, Model, SaveEverywhere, evaluate, make_trainer
from workers.regression import SIZE, STEPS, global_batches, join, make_data, pipeline, read_results

import dali_sampletrack as st
from dali_sampletrack._iterator import trainers
from dali_sampletrack.lightning import LoaderCheckpoint

WORKER = WORKERS / "lightning_ranks.py"

pytestmark = [
    pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"),
    pytest.mark.filterwarnings("ignore:.*LeafSpec"),
    pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`"),
]
RELOAD = {"reload_dataloaders_every_n_epochs": 1}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_data(tmp_path_factory.mktemp("lightning") / "data")


def hardest_first(weights):
    """Epochs of 3, 2 and 4 batches, whose order depends on the table."""
    return lambda ctx: np.argsort(-weights.array, kind="stable")[: (30, 15, SIZE)[ctx.epoch % 3]]


def fit(data, *callbacks, resume=None, given=False, model=None, **settings):
    model = Model(data, **(model or {}))
    loader = model.build_loader() if given else None
    trainer = make_trainer(*callbacks, loader=loader, **settings)
    trainer.fit(model, loader, ckpt_path=resume, weights_only=True)
    return model


def batches_before(checkpoint):
    return int(checkpoint.name.split("-")[0])


def assert_continues(resumed, whole, checkpoint):
    assert resumed.seen == whole.seen[batches_before(checkpoint) :], checkpoint.name
    np.testing.assert_allclose(resumed.outcome(), whole.outcome(), 1e-6, err_msg=checkpoint.name)


def test_epochs_follow_the_order_and_each_is_committed(data):
    model = fit(data)
    assert [indices for *_, indices in model.seen] == global_batches(3)
    assert model.dynamics.epochs.tolist() == [3] * SIZE
    assert model.loader.epoch == 3


def test_validation_sees_the_committed_epoch_and_all_of_its_own_data(data):
    model = fit(data, limit_val_batches=1.0)
    assert model.validated == [(epoch, epoch + 1) for epoch in range(3) for _ in range(2)]


def test_updates_from_the_last_batch_end_hook_are_in_their_epoch(data):
    class Late(Model):
        def on_train_batch_end(self, outputs, batch, batch_idx):
            table.update(batch["index"], torch.full_like(batch["y"], 5.0))

    model, table = Late(data), st.SampleWeights(SIZE, device="cpu")
    model.weights = table
    model.training_step = lambda batch, batch_idx: model.net(batch["x"]).sum()
    make_trainer(max_epochs=1).fit(model)
    assert table.array.tolist() == [5.0] * SIZE


SETTINGS = {
    "plain": {},
    "given loader": {"given": True},
    "validation": {"limit_val_batches": 1.0},
    "validation within epochs": {"limit_val_batches": 1.0, "val_check_interval": 2},
    "limited batches": {"limit_train_batches": 3},
    "limited share": {"limit_train_batches": 0.5, "limit_val_batches": 1.0, "given": True},
    "max_steps": {"max_epochs": -1, "max_steps": 10},
    "max_steps and validation": {"max_epochs": -1, "max_steps": 10, "limit_val_batches": 1.0},
    "a loader for each epoch": {"model": {"rebuild": True}, **RELOAD},
    "changing length": {"model": {"sampler": hardest_first}, "limit_val_batches": 1.0, **RELOAD},
    "changing length, given loader": {"model": {"sampler": hardest_first}, "given": True, **RELOAD},
    "filled last batch": {"model": {"pad_last_batch": False}, **RELOAD},
}


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_every_checkpoint_resumes_exactly(data, tmp_path, settings):
    whole = fit(data, **settings)
    saving = fit(data, SaveEverywhere(tmp_path), **settings)
    assert saving.seen == whole.seen
    np.testing.assert_array_equal(saving.outcome(), whole.outcome())

    checkpoints = sorted(tmp_path.glob("*.ckpt"))
    assert len(checkpoints) > len(whole.seen) >= 6
    for checkpoint in checkpoints:
        assert_continues(fit(data, resume=checkpoint, **settings), whole, checkpoint)


@pytest.mark.parametrize("first", ["2-batch", "4-batch", "4-validation", "4-epoch"])
def test_a_resumed_run_can_be_resumed(data, tmp_path, first):
    whole = fit(data, SaveEverywhere(tmp_path), limit_val_batches=1.0)
    start, again = tmp_path / f"{first}.ckpt", tmp_path / "again"
    fit(data, SaveEverywhere(again, batches_before(start)), resume=start, limit_val_batches=1.0)
    for name in ["6-batch", "8-batch", "8-validation", "8-epoch"]:
        checkpoint = again / f"{name}.ckpt"
        assert_continues(fit(data, resume=checkpoint, limit_val_batches=1.0), whole, checkpoint)


@pytest.mark.parametrize("hook", ["epoch", "end"])
@pytest.mark.parametrize("stop", ["max_steps", "should_stop"])
def test_a_stop_in_mid_epoch_leaves_the_rest_to_be_resumed(data, tmp_path, stop, hook):
    class Stop(L.Callback):
        def on_train_batch_end(self, trainer, *_):
            trainer.should_stop = trainer.global_step == 6

    if stop == "max_steps":
        fit(data, SaveEverywhere(tmp_path), max_steps=6)
    else:
        fit(data, SaveEverywhere(tmp_path), Stop())
    checkpoint = tmp_path / f"6-{hook}.ckpt"
    assert_continues(fit(data, resume=checkpoint), fit(data), checkpoint)


def test_accumulation_resumes_from_the_last_optimizer_step(data, tmp_path):
    settings = {"accumulate_grad_batches": 3, "max_epochs": 2}
    whole = fit(data, SaveEverywhere(tmp_path), **settings)
    for saved, start in enumerate([0, 0, 3, 4, 4, 4, 7], 1):
        again = SaveEverywhere(tmp_path / f"after-{saved}", start)
        resumed = fit(data, again, resume=tmp_path / f"{saved}-batch.ckpt", **settings)
        assert resumed.seen == whole.seen[start:]
        np.testing.assert_allclose(resumed.outcome(), whole.outcome(), 1e-6)
    twice = fit(data, resume=tmp_path / "after-6/5-batch.ckpt", **settings)
    np.testing.assert_allclose(twice.outcome(), whole.outcome(), 1e-6)


@pytest.mark.parametrize("failing", [6, 8])
@pytest.mark.parametrize("hook", ["on_train_batch_start", "on_before_backward"])
def test_a_checkpoint_from_inside_a_step_takes_that_step_again(data, tmp_path, failing, hook):
    def fail(self, trainer, *_):
        if trainer.global_step == failing - 1:
            raise OSError("the step failed")

    saver = ModelCheckpoint(tmp_path, save_last=True, save_on_exception=True, every_n_epochs=0)
    with pytest.raises(OSError, match="the step failed"):
        fit(data, type("Fail", (L.Callback,), {hook: fail})(), saver)
    resumed, whole = fit(data, resume=tmp_path / "last.ckpt"), fit(data)
    assert resumed.seen == whole.seen[failing - 1 :]
    np.testing.assert_allclose(resumed.outcome(), whole.outcome(), 1e-6)


@pytest.mark.parametrize("every", [{"every_n_train_steps": 2}, {"every_n_epochs": 1}])
def test_model_checkpoint_files_resume_and_hold_the_tables_once(data, tmp_path, every):
    whole = fit(data, ModelCheckpoint(tmp_path, "{step}-saved", save_top_k=-1, **every))
    files = list(tmp_path.glob("*.ckpt"))
    assert len(files) >= 3
    for file in files:
        checkpoint = file.rename(tmp_path / file.name.removeprefix("step="))
        assert_continues(fit(data, resume=checkpoint), whole, checkpoint)
        saved = torch.load(checkpoint, weights_only=True)
        (copy,) = saved["loops"]["fit_loop"]["state_dict"]["combined_loader"]
        assert copy is saved["callbacks"]["LoaderCheckpoint"]["loader"]


def test_logging_steps_carry_on_after_a_resume(data, tmp_path):
    fit(data, SaveEverywhere(tmp_path))
    for name in ["2-batch", "4-batch", "4-epoch"]:
        trainer = fit(data, resume=tmp_path / f"{name}.ckpt").trainer
        assert trainer.fit_loop.epoch_loop._batches_that_stepped == trainer.global_step == 3 * STEPS


def test_a_changing_length_must_be_reloaded(data):
    with pytest.raises(RuntimeError, match=r"2 batches in epoch 1.* for 3; pass reload_datal"):
        fit(data, model={"sampler": hardest_first})


def test_a_changing_length_needs_one_iterator(data, tmp_path):
    fit(data, SaveEverywhere(tmp_path), model={"sampler": hardest_first}, **RELOAD)
    for resume in [None, tmp_path / "4-batch.ckpt"]:
        with pytest.raises(RuntimeError, match="must return the same iterator"):
            fit(data, resume=resume, model={"sampler": hardest_first, "rebuild": True}, **RELOAD)


@pytest.mark.parametrize("given", [False, True])
def test_the_global_batch_size_may_change_only_between_epochs(data, tmp_path, given):
    fit(data, SaveEverywhere(tmp_path))
    with pytest.raises(ValueError, match=r"middle of epoch 1 .* size of 5: the checkpoint has 12"):
        fit(data, resume=tmp_path / "6-batch.ckpt", given=given, model={"batch_size": 5})

    for name in ["8-batch", "8-epoch"]:
        model = fit(data, resume=tmp_path / f"{name}.ckpt", given=given, model={"batch_size": 5})
        assert [step[:2] for step in model.seen] == [(2, i) for i in range(9)]
        assert model.dynamics.epochs.tolist() == [3] * SIZE


def test_a_peek_before_fit_is_rewound(data):
    model = Model(data)
    next(iter(model.build_loader()))
    make_trainer().fit(model)
    assert [indices for *_, indices in model.seen] == global_batches(3)


@pytest.mark.parametrize("named", [False, True])
def test_the_learning_rate_finder_leaves_no_trace(data, named):
    model = Model(data)
    model.lr = 0.1
    finder = LearningRateFinder(num_training_steps=6, update_attr=False)
    make_trainer(finder, loader=model.build_loader() if named else None).fit(model)
    assert [indices for *_, indices in model.seen[6:]] == global_batches(3)
    assert model.dynamics.epochs.tolist() == [3] * SIZE


def test_an_epoch_that_the_model_cuts_short_is_committed(data):
    class Short(Model):
        def on_train_batch_start(self, batch, batch_idx):
            return -1 if batch_idx == 1 else None

    model = Short(data)
    make_trainer().fit(model)
    assert [indices for *_, indices in model.seen] == global_batches(3)[::STEPS]
    assert model.dynamics.epochs.sum() == 3 * 12


def test_validating_an_older_checkpoint_leaves_the_tables_alone(data, tmp_path):
    model = fit(data, SaveEverywhere(tmp_path), given=True, limit_val_batches=1.0)
    trainer = make_trainer(loader=model.loader, limit_val_batches=1.0)
    trainer.validate(model, ckpt_path=tmp_path / "4-epoch.ckpt", verbose=False)
    assert model.dynamics.epochs.tolist() == [3] * SIZE


class Unsized:
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return (dict(batch) for batch in self.loader)


class Wrapper(Unsized):
    def __len__(self):
        return len(self.loader)


def test_a_wrapped_loader_resumes_when_it_is_named(data, tmp_path):
    def run(*callbacks, resume=None):
        model = Model(data)
        trainer = make_trainer(*callbacks, loader=model.build_loader())
        trainer.fit(model, Wrapper(model.loader), ckpt_path=resume)
        return model

    whole = run(SaveEverywhere(tmp_path))
    for checkpoint in [tmp_path / "6-batch.ckpt", tmp_path / "8-epoch.ckpt"]:
        assert_continues(run(resume=checkpoint), whole, checkpoint)


def test_wrong_loaders_are_refused(data):
    model, other = Model(data), Model(data).build_loader()
    with pytest.raises(TypeError, match=r"must be a dali_sampletrack\.Iterator, not a list"):
        LoaderCheckpoint([])
    with pytest.raises(TypeError, match="the trainer reads a Wrapper"):
        make_trainer().fit(model, Wrapper(other))
    with pytest.raises(RuntimeError, match=r"a wrapper must pass on its len\(\)"):
        make_trainer(loader=other).fit(model, Unsized(other))
    with pytest.raises(ValueError, match="the trainer reads another"):
        make_trainer(loader=other).fit(model)


def test_wrong_checkpoints_are_refused(data, tmp_path):
    fit(data, SaveEverywhere(tmp_path), max_epochs=1)
    file = tmp_path / "4-epoch.ckpt"
    with pytest.raises(ValueError, match="saved with seed=7, and this reader has seed=8"):
        fit(data, resume=file, model={"seed": 8})

    saved = torch.load(file, weights_only=True)
    saved["callbacks"]["LoaderCheckpoint"]["loader"]["version"] = 4
    torch.save(saved, file)
    with pytest.raises(ValueError, match="format version 4"):
        fit(data, resume=file)

    del saved["callbacks"]["LoaderCheckpoint"]
    del saved["loops"]["fit_loop"]["state_dict"]["combined_loader"]
    torch.save(saved, file)
    with pytest.raises(ValueError, match="saved without LoaderCheckpoint"):
        fit(data, resume=file)


@pytest.mark.parametrize("settings", [{}, RELOAD])
def test_with_no_callback_and_no_table_the_run_is_the_same(data, settings):
    settings = {"model": {"tracks": False, "rebuild": bool(settings)}, **settings}
    bare, whole = fit(data, ours=False, **settings), fit(data, **settings)
    assert bare.seen == whole.seen
    np.testing.assert_array_equal(bare.outcome(), whole.outcome())


def test_what_is_saved_with_no_callback_resumes_with_it_and_only_so(data, tmp_path):
    settings = {"accumulate_grad_batches": 2}
    with mock.patch.object(trainers, "check"):  # As a release that had no such check saved them.
        whole = fit(data, SaveEverywhere(tmp_path), ours=False, **settings)
    for name, start in [("4-epoch", 4), ("6-batch", 6), ("7-batch", 6), ("8-batch", 8)]:
        with pytest.raises(ValueError, match=r"resumes from a checkpoint.*LoaderCheckpoint"):
            fit(data, resume=tmp_path / f"{name}.ckpt", ours=False, **settings)
        resumed = fit(data, resume=tmp_path / f"{name}.ckpt", **settings)
        assert resumed.seen == whole.seen[start:]
        np.testing.assert_allclose(resumed.outcome(), whole.outcome(), 1e-6)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "an epoch of the tracked tables"),
        ({"model": {"sampler": hardest_first}}, "epochs of one length"),
    ],
)
def test_what_needs_the_callback_says_so(data, settings, cause):
    with pytest.raises(ValueError, match=f"{cause}.*LoaderCheckpoint"):
        fit(data, ours=False, **settings)


def test_overfitting_has_the_same_batches_or_is_refused(data):
    with pytest.raises(ValueError, match=r"overfit_batches.*shuffle=False"):
        fit(data, overfit_batches=2)
    model = fit(data, overfit_batches=2, model={"shuffle": False})
    assert [step[2] for step in model.seen] == [[*range(12)], [*range(12, 24)]] * 3


def test_a_run_that_is_stopped_in_mid_epoch_exports_all_that_it_has_seen(data):
    model = fit(data, max_steps=6)
    assert model.dynamics.to_frame()["epochs"].sum() == SIZE + 24


@pytest.mark.parametrize("given", [False, True])
def test_a_finished_run_is_resumed_and_saved(data, tmp_path, given):
    fit(data, max_epochs=1).trainer.save_checkpoint(tmp_path / "first.ckpt")
    resumed = fit(data, resume=tmp_path / "first.ckpt", given=given, max_epochs=1)
    resumed.trainer.save_checkpoint(tmp_path / "second.ckpt")
    saved = torch.load(tmp_path / "second.ckpt", weights_only=True)
    assert saved["callbacks"]["LoaderCheckpoint"]["loader"]["epoch"] == 1


def test_fabric_resumes_without_the_callback(data, tmp_path):
    loader, resumed = Model(data).build_loader(), Model(data).build_loader()
    next(loader)
    fabric = L.Fabric(accelerator="cpu", devices=1)
    fabric.save(tmp_path / "last.ckpt", {"loader": loader})
    fabric.load(tmp_path / "last.ckpt", {"loader": resumed})
    rest = [sorted(batch["index"][batch["valid"]].tolist()) for batch in resumed]
    assert rest == global_batches(1)[1:]


def test_ddp_on_two_processes_resumes_on_three_and_on_one(tmp_path):
    data = make_data(tmp_path / "data")
    whole = fit(data, limit_val_batches=1.0)
    names = ["6-batch", "4-batch", "8-epoch"]
    torchrun(WORKER, 2, tmp_path, "save", 2).finish()
    torchrun(WORKER, 3, tmp_path, "resume", 3, *names).finish()

    for name, ranks, before in [("whole", 2, 0), *((name, 3, int(name[0])) for name in names)]:
        results = read_results(tmp_path, name, ranks)
        seen = join([[indices for *_, indices in result["seen"]] for result in results])
        assert seen == global_batches(3)[before:]
        for result in results:
            np.testing.assert_allclose(result["outcome"], whole.outcome(), 1e-5, 1e-7)
    for name in names:
        checkpoint = tmp_path / f"{name}.ckpt"
        assert_continues(fit(data, resume=checkpoint, limit_val_batches=1.0), whole, checkpoint)

    for errors in read_results(tmp_path, "errors", 2):
        assert "rank 1 has seed=8, but rank 0 has seed=7" in errors["seed"]
        assert "num_shards=1, but the trainer trains 2 replicas" in errors["unsharded"]
    for size in EVALUATED:
        one, other = read_results(tmp_path, f"evaluated-{size}", 2)
        assert one["mean"] == other["mean"] == pytest.approx((size - 1) / 2)
        assert sorted(one["predicted"] + other["predicted"]) == list(range(size))
    for result in read_results(tmp_path, "evaluated alone", 2):
        assert "nothing but padding in the last step" in result["error"]
    assert [one["predicted"] for one in read_results(tmp_path, "evaluated alone", 2)] == [
        [0],
        [1, 2],
    ]


@pytest.mark.parametrize("reader", [{}, {"pad_last_batch": True}], ids=str)
def test_evaluation_counts_each_sample_once_and_commits_its_table(tmp_path, reader):
    scores = st.SampleWeights(40)
    result = evaluate(
        make_trainer(ours=False, limit_val_batches=1.0), tmp_path, 40, 32, scores, **reader
    )
    assert result == {"mean": 19.5, "predicted": list(range(40)), "scores": list(range(40))}


def test_evaluation_refuses_a_last_batch_from_the_next_epoch(tmp_path):
    with pytest.raises(ValueError, match="would count those samples twice"):
        evaluate(make_trainer(), tmp_path, 40, 32, pad_last_batch=False)


def test_validation_looks_through_a_data_loader(tmp_path):
    trainer = make_trainer(limit_val_batches=1.0)
    found = evaluate(trainer, tmp_path, 9, 4, wrapped=True, pad_last_batch=True)
    assert found == {"predicted": list(range(9)), "mean": pytest.approx(4)}


def test_the_sanity_check_leaves_a_validation_table_alone(data):
    def update(self, batch, _):
        scores.update(batch["index"], batch["x"], 0 * batch["index"])

    scores, model = st.Dynamics(SIZE), Model(data)
    loader = st.Iterator(pipeline(data, 8), ["x", "y"], framework="torch", track=scores)
    with mock.patch.object(Model, "validation_step", update):
        make_trainer(limit_val_batches=1.0).fit(model, model.build_loader(), loader)
    assert scores.epochs.tolist() == [3] * SIZE
