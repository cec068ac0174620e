"""Joins the pipelines' batches into JAX arrays that span devices and processes."""

from __future__ import annotations

from typing import Any

from ._feed import Feed


class GlobalArrays:
    """This process's rows fill its devices' parts of axis 0 in order, pipeline after pipeline."""

    def __init__(self, jax: Any, sharding: Any, feeds: list[Feed]) -> None:
        if not isinstance(sharding, jax.sharding.NamedSharding):
            raise TypeError(f"sharding must be a jax.sharding.NamedSharding, not {sharding!r}")
        self._jax = jax
        self._sharding = sharding
        self._batch_size = size = feeds[0].batch_size
        shards = len(feeds) if sharding.is_fully_addressable else feeds[0].meta["number_of_shards"]
        self._rows = size * shards
        try:
            self._for_rank(1).shard_shape((self._rows,))
        except ValueError:
            raise ValueError(
                f"the global batch of {self._rows} samples does not divide evenly under {sharding}"
            ) from None
        places = self._for_rank(1).addressable_devices_indices_map((self._rows,))
        spans = {device: range(self._rows)[place[0]] for device, place in places.items()}
        distinct = sorted(set(spans.values()), key=lambda span: span.start)
        if sum(map(len, distinct)) != size * len(feeds):
            raise ValueError(
                f"sharding gives this process {sum(map(len, distinct))} of the global batch's "
                f"{self._rows} rows, but its pipelines read {size * len(feeds)}"
            )
        self._local_rows = {
            device: range(distinct.index(span) * len(span), (distinct.index(span) + 1) * len(span))
            for device, span in spans.items()
        }

    def join(self, batches: list[dict[str, Any]]) -> dict[str, Any]:
        return {name: self._join(name, [batch[name] for batch in batches]) for name in batches[0]}

    def _for_rank(self, rank: int) -> Any:
        types = self._jax.sharding
        spec = types.PartitionSpec(*tuple(self._sharding.spec)[:rank])
        return types.NamedSharding(self._sharding.mesh, spec)

    def _join(self, name: str, parts: list[Any]) -> Any:
        if len(shapes := {part.shape for part in parts}) > 1:
            raise ValueError(f"the pipelines give {name!r} different shapes: {sorted(shapes)}")
        shape = (self._rows, *parts[0].shape[1:])
        sharding = self._for_rank(len(shape))
        pieces = [
            self._piece(parts, device, place[1:])
            for device, place in sharding.addressable_devices_indices_map(shape).items()
        ]
        return self._jax.make_array_from_single_device_arrays(shape, sharding, pieces)

    def _piece(self, parts: list[Any], device: Any, inner: tuple[slice, ...]) -> Any:
        rows, size = self._local_rows[device], self._batch_size
        cuts = []
        for i in range(rows.start // size, (rows.stop - 1) // size + 1):
            own = slice(max(rows.start - i * size, 0), rows.stop - i * size)
            cuts.append(self._jax.device_put(parts[i][(own, *inner)], device))
        return cuts[0] if len(cuts) == 1 else self._jax.numpy.concatenate(cuts)
