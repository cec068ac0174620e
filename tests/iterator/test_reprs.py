"""What an iterator and the samplers say of themselves."""

import numpy as np
import pytest

import dali_sampletrack as st


def test_an_iterator_says_where_it_is_and_draws_nothing(numbered):
    def sampler(ctx):
        raise AssertionError("drawn")

    def loader(**options):
        reader = st.Reader(st.Dataset(numbered(10)), batch_size=3, seed=0, shard_id=1, num_shards=2)
        return st.Iterator(reader, ["x"], **options)

    assert "sampler=<function" in repr(loader(sampler=sampler))
    next(one := loader(track=st.SampleWeights(10)))
    assert repr(one) == (
        "<st.Iterator of 10 samples: epoch 0 at position 6, batches of 3, shard 1 of 2, "
        "tracking SampleWeights>"
    )
    next(one)
    assert "epoch 0 at its end" in repr(one)
    part = st.Reader(st.Dataset(numbered(10)), batch_size=3, seed=0, subset=[1, 4])
    assert "<st.Iterator of 2 of 10 samples" in repr(st.Iterator(part, ["x"]))


@pytest.mark.parametrize(
    ("sampler", "text"),
    [
        (st.BalancedSampler(list("abca")), "of 4 samples in 3 classes"),
        (st.BucketSampler([4, 9]), "of 2 lengths from 4 to 9"),
        (
            st.WeightedSampler(np.ones(2000), alpha=0.5),
            "of 2,000 values: epoch_size=None, replacement=True, alpha=0.5, beta=1",
        ),
        (st.PruningSampler([1, 2], 8), "of 2 values: ratio=0.5, with all the data from epoch 7"),
        (st.MixtureSampler(list("aab"), [0.7, 0.3]), "of 3 samples: 70% from 'a', 30% from 'b'"),
    ],
)
def test_samplers(sampler, text):
    assert repr(sampler) == f"<{type(sampler).__name__} {text}>"
