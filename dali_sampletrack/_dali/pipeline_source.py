"""A DALI pipeline as a source of batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._base.binding import native
from .._data.batch_source import BatchSource, OnStream, Output, Step
from . import fork
from .alternatives import alternative_to
from .native_reader import reader_of, shard_of
from .outputs import ListOutput
from .runs import Runs


class PipelineSource(BatchSource):
    def __init__(self, pipeline: Any, reader_name: str | None) -> None:
        if not hasattr(pipeline, "schedule_run"):
            hint = "; call the pipeline function first" if callable(pipeline) else ""
            raise TypeError(
                f"expected a DALI pipeline, an st.Reader or a list of them, not {pipeline!r}{hint}"
            )
        pipeline.build()
        fork.guard(pipeline)
        self._pipeline = pipeline

        readers = {name: reader_of(pipeline, name) for name in pipeline.reader_meta()}
        self.name = _choose(readers, reader_name)
        self.reader = readers.pop(self.name)
        self.shard = shard_of(pipeline, self.name)
        self.output_count = len(pipeline.output_dtype())
        operator = self._reader_operator()
        self.alternative = alternative_to(operator and operator.schema.Name())
        given = operator._init_args if operator else {}
        self.foreign_seed = int(given.get("shuffle_after_epoch_seed") or 0)
        self.restored = pipeline.is_restored_from_checkpoint
        self.reorders = self._has("PermuteBatch")
        self.reuses_memory = not pipeline.exec_dynamic

        # Those that seek together, the followed one first.
        self._readers = [self.reader] if self.reader else []
        companions = []
        for name, reader in readers.items():
            if reader and self.reader and _order_of(reader) == _order_of(self.reader):
                self._readers.append(reader)
            else:
                companions.append(f"the reader {name!r}")
        if self._has("ExternalSource") or self._has("inputs__"):
            companions.append("an external source")
        self.companions = companions
        self._runs = Runs(pipeline, self._readers)

    def claim(self, on_stream: OnStream) -> None:
        if self._pipeline._api_type is not None:
            raise ValueError("the pipeline has been run already; give the iterator a new one")
        if not all(reader.keep_steps() for reader in self._readers):
            raise ValueError("the pipeline has an iterator already; give this one a new pipeline")

    def take(self, number: int, end: int | None) -> tuple[Sequence[Output], Step | None]:
        lists, steps = self._runs.take(number, end)
        outputs = [ListOutput(one) for one in lists]
        if not steps:
            return outputs, None
        step = Step(*steps[0])
        for other in steps[1:]:  # Any of the readers may have masked a sample.
            step = step._replace(valid=step.valid & Step(*other).valid)
        return outputs, step

    def read_ahead(self, end: int | None) -> None:
        self._runs.release()
        self._runs.top_up(end)

    @property
    def lost(self) -> bool:
        return self._runs.lost

    def seek(self, schedule: native.Schedule, epoch: int, position: int) -> None:
        self._runs.drain()
        for reader in self._readers:
            reader.seek(schedule, epoch, position)

    def _has(self, schema: str) -> bool:
        operators = getattr(self._pipeline, "_ops", None)
        if not operators:  # A deserialized pipeline has no Python graph.
            return schema.encode() in self._pipeline._pipe.SerializeToProtobuf()
        return any(schema in operator._op.schema.Name() for operator in operators)

    def _reader_operator(self) -> Any:
        for operator in getattr(self._pipeline, "_ops", None) or []:
            if operator.name == self.name:
                return operator._op
        return None


def _order_of(reader: native.Reader) -> tuple[Any, ...]:
    """What two readers must share to give the same indices at every step."""
    now = reader.checkpoint()
    return now.seed, now.size, now.subset, now.epoch, now.position, reader.schedule().sharding


def _choose(readers: dict[str, native.Reader | None], name: str | None) -> str:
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
