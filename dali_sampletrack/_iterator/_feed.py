"""One DALI pipeline: what its graph holds, and keeping it running ahead."""

from __future__ import annotations

from typing import Any

from .._binding import native


class Feed:
    """Every run is scheduled from here, so the number in flight never depends on timing."""

    def __init__(self, pipeline: Any, reader_name: str | None) -> None:
        if not hasattr(pipeline, "schedule_run"):
            hint = "; call the pipeline function first" if callable(pipeline) else ""
            raise TypeError(f"expected a DALI pipeline or a list of them, not {pipeline!r}{hint}")
        pipeline.build()
        self.pipeline = pipeline
        self.batch_size: int = pipeline.max_batch_size
        self._depth: int | None = None  # known once DALI has filled its queue

        readers = {name: self._claim(name) for name in pipeline.reader_meta()}
        self.name = _choose(readers, reader_name)
        #: The native reader, or None for one of DALI's own.
        self.reader = readers[self.name]
        self.meta: dict[str, int] = pipeline.reader_meta(self.name)
        self.reorders = self._has("PermuteBatch")
        #: What would fall out of step if batches were dropped.
        self.other_sources = [f"the reader {name!r}" for name in readers if name != self.name]
        if self._has("ExternalSource") or self._has("inputs__"):
            self.other_sources.append("an external source")

    def take_over(self) -> None:
        if self.pipeline._api_type is not None:
            raise ValueError("the pipeline has been run already; give the iterator a new one")
        if self.reader and not self.reader.keep_steps():
            raise ValueError("the pipeline has an iterator already; give this one a new pipeline")

    def _claim(self, name: str) -> Any:
        native().claim_reader()
        self.pipeline.reader_meta(name)
        return native().claim_reader()

    def _has(self, schema: str) -> bool:
        operators = getattr(self.pipeline, "_ops", None)
        if not operators:  # A deserialized pipeline has no Python graph.
            return schema.encode() in self.pipeline._pipe.SerializeToProtobuf()
        return any(schema in operator._op.schema.Name() for operator in operators)

    def reader_argument(self, name: str) -> Any:
        for operator in getattr(self.pipeline, "_ops", None) or []:
            if operator.name == self.name:
                return operator._op._init_args.get(name)
        return None

    def top_up(self, limit: int | None = None) -> None:
        """Schedules runs until the prefetch queue is full, or `limit` of them are in flight."""
        pipeline = self.pipeline
        if self._depth is None:
            pipeline.schedule_run()  # DALI fills its whole queue the first time.
            self._depth = int(pipeline._batches_to_consume)
        wanted = self._depth if limit is None else min(self._depth, limit)
        for _ in range(wanted - pipeline._batches_to_consume):
            pipeline.schedule_run()

    def take(self) -> Any:
        """Waits for the oldest run's outputs. They are the caller's until `release`."""
        try:
            return self.pipeline.share_outputs()
        except StopIteration:
            raise RuntimeError(
                "an external source in the pipeline ran out before the reader's epoch ended"
            ) from None

    def release(self) -> None:
        if not self.pipeline.exec_dynamic:
            self.pipeline.release_outputs()

    def drain(self) -> None:
        while not self.pipeline.empty():
            self.take()
            self.release()


def _choose(readers: dict[str, Any], name: str | None) -> str:
    if name is not None:
        if name not in readers:
            raise ValueError(f"no reader is named {name!r}; the pipeline has {list(readers)}")
        return name
    candidates = [name for name, reader in readers.items() if reader] or list(readers)
    if not candidates:
        raise ValueError("the pipeline has no reader; its outputs must depend on one")
    if len(candidates) > 1:
        raise ValueError(
            f"the pipeline has several readers, {candidates}; say which one with reader_name, or "
            "read all the arrays with one reader and fields=[...]"
        )
    return candidates[0]
