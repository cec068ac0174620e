"""A DALI pipeline as a source of batches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

from .._base.binding import native
from .._data.batch_source import (
    STEPS_BETWEEN_COUNTS,
    BatchSource,
    Draws,
    OnStream,
    Output,
    Shard,
    Step,
)
from . import fork
from .alternatives import alternative_to
from .native_reader import free_independent, in_step_with, peers_by_pipeline, readers_of, shard_of
from .outputs import ListOutput
from .random_operators import RandomOperators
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

        readers = readers_of(pipeline)
        self.name = _choose(readers, reader_name)
        self.reader = readers[self.name]
        self.shard = shard_of(pipeline, self.name)
        self.output_count = len(pipeline.output_dtype())
        operator = self._reader_operator()
        self.alternative = alternative_to(operator and operator.schema.Name())
        given = operator._init_args if operator else {}
        self.foreign_seed = int(given.get("shuffle_after_epoch_seed") or 0)
        intent = self.reader and self.reader.intent
        self.gave_shards = intent.gave_shards if intent else not operator or "num_shards" in given
        self.gave_padding = intent.gave_padding if intent else True
        self.peers = peers_by_pipeline.get(pipeline)
        self.restored = pipeline.is_restored_from_checkpoint
        self.reorders = self._has("PermuteBatch")
        self.reuses_memory = not pipeline.exec_dynamic

        together = in_step_with(self.name, readers) if self.reader else {}
        free_independent(readers, together if self.reader else readers)
        self.readers = list(together.values())
        others = [name for name in readers if name != self.name and name not in together]
        companions = [f"the reader {name!r}" for name in others]
        if self._has("ExternalSource") or self._has("inputs__"):
            companions.append("an external source")
        self.companions = companions
        if self.reader:
            self.bare_fields = self._bare_fields(len(self.reader.dtypes()))
        self._runs = Runs(pipeline, self.readers)
        self._random = None
        if self.reader and not companions:
            random = RandomOperators(pipeline, self.shard.shard_id)
            if random.keys:
                self._random, self.draws, self.random_seeds = random, random.start, random.seeds
                self.has_branches = self._has("_conditional__Split")

    def claim(self, on_stream: OnStream) -> None:
        if self._pipeline._api_type is not None:
            raise ValueError("the pipeline has been run already; give the iterator a new one")
        if not all(reader.keep_steps() for reader in self.readers):
            raise ValueError("the pipeline has an iterator already; give this one a new pipeline")

    def take(self, number: int, end: int | None) -> tuple[Sequence[Output], Step | None]:
        lists, steps = self._runs.take(number, end)
        outputs = [ListOutput(one) for one in lists]
        if not steps:
            return outputs, None
        step = Step(*steps[0])
        for position, field in self.bare_fields.items():
            outputs[position].own_shapes = step.own_shapes.get(field)
        for other in steps[1:]:  # Any of the readers may have masked a sample.
            step = step._replace(valid=step.valid & Step(*other).valid)
        return outputs, step

    def read_ahead(self, end: int | None) -> None:
        self._runs.release()
        self._runs.top_up(end)

    @property
    def lost(self) -> bool:
        return self._runs.lost

    def seek(self, schedule: native.Schedule, epoch: int, position: int, draws: Draws) -> None:
        self._runs.drain()
        for reader in self.readers:
            reader.seek(schedule, epoch, position)
        if self._random:
            branches = (self.readers[0], schedule) if self.has_branches else None
            self._runs.pause_first(partial(_set_draws, self._random, draws, self.shard, branches))

    def _has(self, schema: str) -> bool:
        operators = getattr(self._pipeline, "_ops", None)
        if not operators:  # A deserialized pipeline has no Python graph.
            return schema.encode() in self._pipeline._pipe.SerializeToProtobuf()
        return any(schema in operator._op.schema.Name() for operator in operators)

    def _bare_fields(self, count: int) -> dict[int, int]:
        operators = getattr(self._pipeline, "_ops", None) or []
        ours = [one for one in operators if "sampletrack" in one._op.schema.Name()]
        if len(ours) != 1 or ours[0]._op.device != "cpu":  # DALI may merge two that are alike.
            return {}
        fields = {node.name: field for field, node in enumerate(ours[0].outputs[:count])}
        outputs = self._pipeline._graph_outputs
        uses = Counter(node.name for node in chain(outputs, *(one.inputs for one in operators)))
        return {
            position: fields[node.name]
            for position, node in enumerate(outputs)
            if node.name in fields and uses[node.name] == 1 and node.device == "cpu"
        }

    def _reader_operator(self) -> Any:
        for operator in getattr(self._pipeline, "_ops", None) or []:
            if operator.name == self.name:
                return operator._op
        return None


def _set_draws(
    random: RandomOperators,
    first: Draws,
    shard: Shard,
    branches: tuple[native.Reader, native.Schedule] | None,
    number: int,
) -> int | None:
    """Before run `number`. With branches, it returns the run before which it is due again."""
    random.move_to(first._replace(samples=first.samples + number * shard.batch_size))
    if branches is None:
        return None
    reader, schedule = branches
    position = reader.checkpoint().position
    since = position // shard.global_batch_size % STEPS_BETWEEN_COUNTS
    return number + min(schedule.steps_left(position), STEPS_BETWEEN_COUNTS - since)


def _choose(readers: dict[str, native.Reader | None], name: str | None) -> str:
    if name is not None:
        if name not in readers:
            raise ValueError(f"no reader is named {name!r}; the pipeline has {list(readers)}")
        return name
    ours = {name: reader for name, reader in readers.items() if reader}
    paired = [name for name, reader in ours.items() if not reader.intent.independent]
    candidates = paired or list(ours or readers)
    if not candidates:
        raise ValueError("the pipeline has no reader; its outputs must depend on one")
    if len(candidates) > 1:
        raise ValueError(
            f"the pipeline has several readers, {candidates}; say which one with reader_name, or "
            "read all the arrays with one reader and fields=[...]"
        )
    return candidates[0]
