"""The benchmarks' statistics."""

from benchmarks.figures import Goal, Result, interval


def test_the_interval_spans_the_processes_and_ignores_their_odd_turns():
    assert interval([10, 1, 11, 20, 99, 21], rounds=3) == (10, 21)
    assert interval([10, 1, 11], rounds=3) == (1, 11)


def test_a_slow_spell_that_hits_both_leaves_their_ratio():
    row = {"a": Result([20, 2, 20], {}), "b": Result([10, 1, 10], {})}
    assert Goal("a", "b", 2).misses("Rows", row) == []
    assert Goal("a", "b", 3).misses("Rows", row) == ["Rows: a is 2.00x (2.00 to 2.00) b, not 3x"]
