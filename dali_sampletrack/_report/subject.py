"""What a report knows of the samples, beyond their values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._data.dataset import Dataset


@dataclass(frozen=True)
class Subject:
    #: Of the dataset, or of the list of names.
    title: str | None = None
    name_of: Callable[[int], str] | None = None
    #: For thumbnails.
    dataset: Dataset | None = None
    classes: Sequence[str] = ()

    def class_name(self, number: int) -> str:
        return self.classes[number] if 0 <= number < len(self.classes) else str(number)
