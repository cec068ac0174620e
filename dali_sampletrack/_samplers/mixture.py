"""Fixed shares of several corpora or classes, in every batch."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import natural
from .._base.binding import native
from .._base.mistakes import spell_checked
from .._base.notices import warn
from .._data.dataset import Dataset, parts_of
from .._data.subset import Runs
from .._frameworks import on_host
from . import inputs
from .contract import Context, part_sizes_of, runs_of
from .grouping import Grouping
from .labels import classes
from .portable import Indices
from .shares import whole_weights

_WHAT = "MixtureSampler's groups"


class MixtureSampler:
    """Gives each group its share of every run of positions, to within two samples.

    A group repeats nothing until it is used up: across epochs, new shares and added groups too. If
    `drop_last` or a `break` cuts an epoch short, the samples that were left wait for their group's
    next shuffle. A function that calls a mixture draws each epoch by itself, and keeps no places. A
    resume goes through all changes of the shares again, which takes microseconds each, or about 30
    ms in the block order.

    In the block order, each lane keeps its own place in each group, and reads a block in pieces as
    large as the group's share, down to a sixteenth. A decoded block is held whole. The lanes are
    halved until that takes no more memory than `open_blocks` blocks. Groups that lie among each
    other, as classes may, each read the blocks that they share: a warning says so, and `cache=` is
    the cure. The turns repeat every 2¹⁷ to 2²² positions, so a share is rounded by up to one sample
    each time, and must be at least 2.4e-6. If `num_shards` does not divide `epoch_size`, the ranks
    swap lanes at each epoch's end and fetch their open blocks again, unless the reader has
    `pad_last_batch=False`.

    Args:
        groups: A concatenated dataset, whose parts are the groups, which takes no memory for each
            sample; or a label for each sample. Under a subset, a group with no members is left out
            with a warning, and may not be given a share.
        shares: One for each part, or for each label in sorted order, or a dict by label. They need
            not add up to 1, and are equal by default. 0 leaves a group out, and any other must be
            at least 1e-8 of the whole.
        epoch_size: Positions per epoch. By default the size of the dataset, or of the subset.
    """

    @spell_checked
    def __init__(self, groups: Any, shares: Any = None, *, epoch_size: int | None = None) -> None:
        self._count = None if epoch_size is None else natural("epoch_size", epoch_size, low=1)
        self._group_of: NDArray[Any] | None = None
        self._names: list[Any]
        is_list = isinstance(groups, (list, tuple)) and groups and isinstance(groups[0], Dataset)
        if is_list or isinstance(groups, Dataset):
            self._sizes = _group_sizes(groups)
            self._names = list(range(len(self._sizes)))
        else:
            names, self._group_of, sizes = classes(groups, _WHAT)
            self._names, self._sizes = names.tolist(), sizes.tolist()
        self._weights = None if shares is None else whole_weights(self._in_order(shares))
        self._given = self._weights

    @spell_checked
    def set_shares(self, shares: Any) -> None:
        """Changes the shares from the iterator's next batch on. Every rank calls it at one step."""
        self._weights = whole_weights(self._in_order(shares))

    @spell_checked
    def group_of(self, index: Any) -> Any:
        """Returns each sample's group, in NumPy: the number of its part, or else its label."""
        indices, size = np.asarray(on_host(index)), sum(self._sizes)
        if indices.dtype.kind not in "iu" and indices.size:
            raise TypeError(f"index must hold integers, not {indices.dtype}")
        for bad in indices[(indices < 0) | (indices >= size)][:1]:
            raise IndexError(f"index {bad} is out of range for {size} samples")
        if self._group_of is None:
            return np.searchsorted(np.cumsum(self._sizes), indices, "right")
        return np.array(self._names)[self._group_of[indices.astype(np.int64)]]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_given": state["_weights"], **state})

    def __repr__(self) -> str:
        own = [1] * len(self._names) if self._weights is None else list(map(int, self._weights))
        shown = zip(self._names[:6], own, strict=False)
        shares = ", ".join(
            f"{100 * weight / sum(own):.3g}% from {name!r}" for name, weight in shown
        )
        more = f" and {len(own) - 6:,} more" * (len(own) > 6)
        return f"<MixtureSampler of {sum(self._sizes):,} samples: {shares}{more}>"

    def __call__(self, ctx: Context) -> Indices:
        mixture = self._selection(ctx)
        positions = np.arange(mixture.length)
        mixture.look_up(ctx.epoch, positions)
        return positions

    def _in_order(self, shares: Any) -> NDArray[Any]:
        names = self._names
        # A pandas Series is by label, unless it has no index of its own.
        if hasattr(shares, "to_dict") and list(shares.to_dict()) != list(range(len(names))):
            shares = shares.to_dict()
        if isinstance(shares, Mapping):
            if set(shares) != set(names):
                raise ValueError(
                    f"shares has the keys {list(shares)!r:.200}, but the groups are {names!r:.200}"
                )
            shares = [shares[name] for name in names]
        if isinstance(shares, (set, frozenset)):
            raise TypeError("shares must be in the order of the groups, so not a set")
        given = inputs.vector(shares, "shares")
        inputs.valid_weights(given, "shares")
        if len(given) != len(names):
            raise ValueError(
                f"there are {len(given)} share(s) for {len(names)} group(s), {names!r:.200}"
            )
        return given.astype(int) if given.dtype == bool else given

    def _require_parts(self, part_sizes: Sequence[int]) -> None:
        """`part_sizes` are those of the reader's dataset, which may also be a pack of the parts."""
        edges = set(itertools.accumulate(self._sizes))
        are_parts = self._group_of is None and len(part_sizes) > 1
        if are_parts and not edges <= set(itertools.accumulate(part_sizes)):
            raise ValueError(
                f"{_WHAT} have {self._sizes} samples, but the parts of the reader's dataset have "
                f"{list(part_sizes)}; give both the same concatenation"
            )

    def _grouping(self, ctx: Context) -> Grouping:
        if self._group_of is not None:
            return Grouping.of_labels(self._group_of, len(self._sizes), ctx, _WHAT)
        whole = runs_of(ctx) or Runs.between(0, ctx.size)
        return Grouping.of_runs(whole.split(np.cumsum([0, *self._sizes])))

    def _selection(self, ctx: Context) -> native.Selection:
        groups = Groups(self, ctx)
        return groups.mixture(groups.weights(), groups.length)


class Groups:
    """A sampler's groups within one reader's samples."""

    # ruff: disable[SLF001]
    def __init__(self, sampler: MixtureSampler, ctx: Context) -> None:
        sampler._require_parts(part_sizes_of(ctx))
        inputs.check_size(sum(sampler._sizes), ctx.size, _WHAT)
        self._sampler, self._ctx, self._members = sampler, ctx, sampler._grouping(ctx)
        self.names = sampler._names
        self.length = sampler._count or sum(self._members.sizes)
        #: The weights that the sampler was made with.
        self.given = sampler._given or [int(size > 0) for size in self._members.sizes]
        #: What `asked` was at the last step, or at first.
        self.read_with = sampler._given

    def asked(self) -> list[int] | None:
        """It is another object after each `set_shares`."""
        return self._sampler._weights

    def restore(self, weights: list[int]) -> None:
        weights = weights + [0] * (len(self.given) - len(weights))
        if weights != (self.asked() or self.given):
            self.read_with = self._sampler._weights = weights

    # ruff: enable[SLF001]

    @cached_property
    def digests(self) -> list[str]:
        return [
            hashlib.sha256(np.array(self._members.runs(group), "<i8").data).hexdigest()[:8]
            for group in range(len(self.names))
        ]

    def weights(self) -> list[int]:
        weights = self.asked() or self.given
        for name, size, weight in zip(self.names, self._members.sizes, weights, strict=True):
            if weight and not size:
                raise ValueError(
                    f"the group {name!r} has a share, but the reader's subset has none of its "
                    "samples; give it the share 0"
                )
            if not size and self.asked() is None:
                warn(
                    f"the reader's subset has no sample of the group {name!r}, so the mixture "
                    "leaves it out"
                )
        return weights

    def mixture(
        self,
        weights: list[int],
        length: int,
        before: native.Selection | None = None,
        cut: tuple[int, int] = (0, 0),
        start: tuple[int, int] = (0, 0),
    ) -> native.Selection:
        """Of as many groups as there are weights. `Phase` explains the rest."""
        pairs = enumerate(zip(self._members.sizes, weights, strict=False))
        drawn = {number: size for number, (size, weight) in pairs if size and weight}
        starts, counts = self._members.of(list(drawn))
        return native.Mixture(
            starts,
            counts,
            self._ctx.size,
            [*itertools.accumulate(drawn.values(), initial=0)],
            [weights[number] for number in drawn],
            list(drawn),
            length,
            self._ctx.seed,
            *(before, cut, start),
        )


def _group_sizes(dataset: Any) -> list[int]:
    if isinstance(dataset, Dataset) and (groups := parts_of(dataset).groups):
        return [size for _, size in groups]
    raise TypeError(
        f"{_WHAT} must be a dataset from Dataset.concat, or a label for each sample, such as "
        "dataset.labels; to mix sequences, pack each corpus by itself, and concatenate the results"
    )
