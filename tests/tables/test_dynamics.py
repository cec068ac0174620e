import jax.numpy as jnp
import numpy as np
import pytest
import torch
from aum import AUMCalculator
from support.tables import on_host

from dali_sampletrack import Dynamics


def logits_for(*predictions):
    return np.eye(3)[list(predictions)]


@pytest.mark.parametrize("repeats", [False, True])
def test_the_margin_equals_the_aum_package(tmp_path, repeats):
    rng = np.random.default_rng(0)
    labels = torch.from_numpy(rng.integers(7, size=60))
    dynamics, oracle = Dynamics(60), AUMCalculator(tmp_path)
    for _ in range(12):
        for index in rng.choice(60, size=(4, 15), replace=repeats):
            logits = torch.from_numpy(rng.normal(0, 5, (15, 7))).float().requires_grad_()
            dynamics.update(torch.from_numpy(index), logits, labels[index])
            oracle.update(logits, labels[index], index.tolist())
        dynamics.commit()
    expected = [oracle.sums[sample] / oracle.counts[sample] for sample in range(60)]
    np.testing.assert_allclose(on_host(dynamics)["margin"], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy, jnp.asarray])
def test_statistics_equal_those_of_the_whole_history(convert):
    rng = np.random.default_rng(1)
    logits = rng.normal(0, 2, (9, 30, 3)).astype(np.float32)
    labels = rng.integers(3, size=30)
    valid = rng.random((9, 30)) < 0.7
    dynamics = Dynamics(30, device="cpu")
    for epoch in range(9):
        dynamics.update(*map(convert, (np.arange(30), logits[epoch], labels, valid[epoch])))
        dynamics.commit()

    for sample, label in enumerate(labels):
        history = logits[valid[:, sample], sample]
        probability = torch.from_numpy(history).double().softmax(1)[:, label].numpy()
        right = history.argmax(1) == label
        assert dynamics.confidence[sample] == pytest.approx(probability.mean(), rel=1e-5)
        assert dynamics.variability[sample] == pytest.approx(probability.std(), rel=1e-5)
        assert dynamics.forgetting[sample] == (right[:-1] & ~right[1:]).sum()
        assert dynamics.epochs[sample] == len(history)
        assert dynamics.label[sample] == label
        assert dynamics.predicted[sample] == history[-1].argmax()


def test_an_unseen_sample_has_no_statistics():
    dynamics = Dynamics(2)
    dynamics.update([0], logits_for(1), [1])
    dynamics.commit()
    unseen = {name: column[1] for name, column in on_host(dynamics).items()}
    assert np.isnan([unseen.pop(name) for name in ("margin", "confidence", "variability")]).all()
    assert unseen == {"forgetting": 0, "epochs": 0, "label": -1, "predicted": -1}


def test_repeats_within_an_epoch_make_one_epoch_decided_by_majority():
    dynamics = Dynamics(1, device="cpu")
    for predictions in [(0, 0, 2), (0, 1)]:
        zeros = [0] * len(predictions)
        dynamics.update(zeros, logits_for(*predictions), zeros)
        dynamics.commit()
    assert (dynamics.epochs[0], dynamics.forgetting[0], dynamics.predicted[0]) == (2, 1, 1)


def test_a_small_spread_survives_beside_a_high_confidence():
    dynamics = Dynamics(1, device="cpu")
    probabilities = 0.999 + 1e-4 * (-1) ** np.arange(200)
    for probability in probabilities:
        dynamics.update([0], np.log([[probability, 1 - probability]]), [0])
        dynamics.commit()
    assert dynamics.variability[0] == pytest.approx(1e-4, rel=1e-2)


def test_large_half_logits_and_masked_classes_are_fine():
    dynamics = Dynamics(1, device="cpu")
    dynamics.update([0], np.float16([[60000, -60000, -np.inf]]), [[0]])
    dynamics.commit()
    assert (dynamics.margin[0], dynamics.confidence[0]) == (120000, 1)


def test_non_finite_logits_are_left_out_and_reported():
    dynamics = Dynamics(4, device="cpu")
    logits = [[np.nan, 0], [0, np.nan], [np.inf, 0], [1, 0]]
    dynamics.update(range(4), logits, [0, 0, 0, 0])
    with pytest.warns(RuntimeWarning, match="Dynamics left out 3 non-finite"):
        dynamics.commit()
    assert dynamics.epochs.tolist() == [0, 0, 0, 1]


def test_a_label_out_of_range_is_refused_unless_it_is_masked():
    dynamics = Dynamics(2, device="cpu")
    with pytest.raises(IndexError, match=r"label -100 is out of range .* 3 classes"):
        dynamics.update([0, 1], logits_for(0, 0), [0, -100])
    dynamics.update([0, 1], logits_for(0, 0), [2, -100], valid=[True, False])
    dynamics.update([], np.empty((0, 3)), [])
    dynamics.commit()
    assert dynamics.label.tolist() == [2, -1]


@pytest.mark.parametrize(
    ("logits", "labels", "error", "message"),
    [
        (np.ones(2), [0, 0], ValueError, "one row of class scores"),
        (np.ones((3, 2)), [0, 0], ValueError, r"\(3, 2\), but index has shape \(2,\)"),
        (np.ones((2, 1)), [0, 0], ValueError, "at least two classes"),
        (np.ones((2, 2)), np.eye(2), ValueError, "labels has shape"),
        (np.ones((2, 2)), [0.0, 1.0], TypeError, "labels must hold integers"),
    ],
)
def test_a_bad_batch_is_refused(logits, labels, error, message):
    with pytest.raises(error, match=message):
        Dynamics(2).update([0, 1], logits, labels)


def test_a_property_is_a_read_only_snapshot():
    dynamics = Dynamics(1, device="cpu")
    before = dynamics.epochs
    dynamics.update([0], logits_for(0), [0])
    dynamics.commit()
    assert (before[0], dynamics.epochs[0]) == (0, 1)
    with pytest.raises(ValueError, match="read-only"):
        dynamics.margin[0] = 0


def test_a_sample_whose_label_is_corrected_starts_again():
    corrected, fresh = Dynamics(2), Dynamics(2)
    for logits in ([[0.0, 1.0]] * 2, [[4.0, 0.0]] * 2):
        corrected.update([0, 1], logits, [1, 1])
        corrected.commit()
    for table in (corrected, fresh):
        table.update([0, 1], [[4.0, 0.0]] * 2, [0, 1])
        table.commit()
    assert corrected.to_frame().loc[0].equals(fresh.to_frame().loc[0])
    assert (corrected.epochs.tolist(), corrected.forgetting.tolist()) == ([1, 3], [0, 1])
