"""Random access to what the reader reads."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import PathLike, Paths
from .._base.audience import Sources
from .._base.binding import native
from .._base.mistakes import constructor, hide_queries, spell_checked
from .._formats.archives import RecordIO, WebDataset
from .._formats.array_types import RowShape
from .._formats.arrays import Arrays
from .._formats.columns.huggingface import HuggingFace
from .._formats.columns.jsonl import JsonLines
from .._formats.columns.parquet import Parquet
from .._formats.files import EncodedFiles
from .._formats.megatron import Megatron
from .._formats.python.source import Python
from .._formats.recipe import Job, Recipe
from .._formats.records.lmdb import Lmdb
from .._formats.records.tfrecord import TFRecord
from .._lists.arguments import Columns, Labels
from .audit import current_audit
from .numbering import check_in_program, note_in_program, require_no_twins, where_is
from .parts import Parts
from .sequences import Sequences
from .stored import Stored
from .zipped import Zipped


class Dataset:
    """Says which samples exist and where their bytes are. It needs neither DALI nor a GPU.

    The constructor takes arrays: NumPy's files, files with no header, HDF5, NetCDF-4 and Zarr. The
    `from_...` methods take other data. Any path may be an `s3://` or `gs://` URL.

    A dataset can be pickled. Bad arguments raise `ValueError` or `TypeError`, and bad data raises
    `RuntimeError`.

    Args:
        file_root: The folder to search, or that `files`, `file_list` and `fields` are relative to;
            or a single file. A search skips hidden names, follows links and sorts by bytes, so
            "10.npy" precedes "2.npy". A broken link is an error.
        files: The files, in index order. With several fields, one field's files are enough. Case
            matters except in an extension, and Unicode forms only in an archive's members.
        file_list: A text file with a name on each line, relative to `file_root` or else to its own
            folder; or a table, with `columns`. It may have blank lines, `#` comments, quotes and
            backslashes.
        file_filter: A shell pattern for the names to find, `"*.npy"` by default. If it has a "/",
            it matches the relative path.
        fields: One entry for each output, such as `"*_x.npy"`, `"mnist.npz:x_train"`,
            `"a.h5:group/x"` or the nested column `"t.npy:place:x"`. A file of one array needs no
            member's name. Patterns pair by what their one `*` matched, in the first one's order. A
            file that fits several belongs to the longest, and one with no partner is an error. In
            `["x/*.npy", "y.npy"]`, rows go with files by position, which needs `files`,
            `file_list`, or padded names that count up from 0 or 1. HDF5 and Zarr are known by .h5,
            .hdf5, .hdf, .he5, .nc, .nc4, .mat, .zarr and .zarr.zip; for other names, write `"*:x"`
            and give `files`.
        rows: Whether each matched file holds many samples, which are its rows.
        window: Makes a sample of this many consecutive rows of one file, and implies `rows`. All
            fields are cut at the same rows. A shorter tail is left out, and a file that is too
            short gives a warning. A pack's rows must have one shape and come from one file.
        stride: The rows from one window's start to the next; `window` by default.
        dtype: The type of files with no header, as NumPy, DALI or PyTorch spells it. Such files in
            a folder must have one extension, apart from the likes of ".json" and ".idx", or else
            need `file_filter`. llm.c's header is skipped. A file of another known format, or one
            that contradicts Megatron's ".idx" beside it, is an error. For a file with a header,
            `dtype` reads the same bits as another type of that size, and never converts. A list has
            a type, or None, for each field.
        row_shape: The shape of one row in files with no header, or a list with one for each field.
        labels: "folder" for the first folder in which the paths differ, where every folder at that
            level is a class; or a whole number or a text for each of `files`, also as a pandas
            Categorical. It adds a last field, an int64 scalar. A file's rows all have its label,
            and files that pair must agree.
        columns: The headings, or the positions from 0, of the names and the labels in `file_list`.
            Commas, semicolons, tabs, bars or spaces may separate its cells, and titles and repeated
            headers are passed over. A name may be an id that fits one file: a name with no
            extension, or what the first pattern's `*` matches.
        classes: The classes' names, in the order of their numbers, also for a pack. Case is ignored
            where that is unambiguous. By default whole numbers are their own classes, and names are
            sorted as text, folders called "2" and "10" too. Give it where the numbering is refused
            as doubtful: another dataset in the program numbers the same names differently; the
            classes' folders seem to be at another level; names other than single letters differ
            only by case; or a label is a gap such as "NA", a fraction, a list or a word among
            numbers. An empty label is always an error.
        encoding: That of `file_list`. It is detected, but one that is neither Unicode nor
            Windows-1252 may have to be named.
        decode_cf: Whether HDF5, NetCDF and Zarr values are xarray's, file by file: with
            `scale_factor`, `add_offset` and `_Unsigned` applied, gaps as NaN, and times as int64
            nanoseconds. Calendars such as "noleap" need False. A list chooses for each field. Files
            of one field whose `units` differ are an error.
    """

    @spell_checked
    def __init__(
        self,
        file_root: PathLike | None = None,
        *,
        files: Paths | None = None,
        file_list: PathLike | None = None,
        file_filter: str | None = None,
        fields: Paths | None = None,
        rows: bool = False,
        window: int | None = None,
        stride: int | None = None,
        dtype: Any = None,
        row_shape: RowShape = (),
        labels: Labels | None = None,
        columns: Columns | None = None,
        classes: Sequence[str] | None = None,
        encoding: str | None = None,
        decode_cf: bool | Sequence[bool] = True,
    ) -> None:
        self._parts = _checked_parts(Arrays.of(**_arguments(locals())))

    @constructor
    def from_files(
        cls,
        file_root: PathLike | None = None,
        *,
        files: Paths | None = None,
        labels: Labels | None = None,
        file_list: PathLike | None = None,
        columns: Columns | None = None,
        classes: Sequence[str] | None = None,
        encoding: str | None = None,
        fields: Paths | None = None,
        file_filters: Paths | None = None,
        dir_filters: Paths | None = None,
        case_sensitive_filter: bool = False,
    ) -> Dataset:
        """Each file's bytes and an int32 label, in the order and numbering of `fn.readers.file`.

        Classes and files are sorted by bytes, and an empty folder is a class too. A label has the
        shape `(1,)`. A picture or sound that would be left out, such as a HEIC file or one in the
        root, is an error until a filter decides.

        Args:
            file_root: A folder with a folder for each class, which is read at any depth; or one
                with no folders, whose files have no label; or what the names given start from.
                Hidden names and the likes of `__MACOSX` are skipped.
            files: The files, in index order.
            labels: One for each of `files`, or "folder". By default, each file's position.
            file_list: A list or a CSV file with a name and a label on each line.
            columns: The headings or positions of those two, such as `(2, 1)` for im2rec's lists.
                None is needed if one column names files and the label is headed "label", "labels",
                "class" or "target", or is the second of two with no header.
            classes: The classes' names, in the order of their numbers.
            encoding: The list's, where it is not recognised.
            fields: Patterns whose files are paired by name, as in `["images/*.jpg",
                "masks/*.png"]`. They have no label unless one is asked for.
            file_filters: Patterns for each class's files. By default they are DALI's: jpg, jpeg,
                png, bmp, tif, tiff, pnm, ppm, pgm, pbm, jp2, webp, flac, ogg and wav.
            dir_filters: Patterns for the folders that are classes; all by default.
            case_sensitive_filter: Whether case matters in the filters.
        """
        return described(EncodedFiles.of(**_arguments(locals())), cls)

    @constructor
    def from_webdataset(
        cls,
        paths: Paths,
        ext: Paths,
        *,
        index_paths: Paths | None = None,
        dtypes: Any = None,
        missing_component_behavior: Literal["empty", "skip", "error"] = "error",
        case_sensitive_extensions: bool = True,
        labels: str | None = None,
        classes: Sequence[str] | None = None,
    ) -> Dataset:
        """The members of tar archives, read in place, as the outputs of `fn.readers.webdataset`.

        A sample is the members that share a name up to its first dot. Hidden members and notes such
        as a README are no samples. PAX, GNU, ustar and V7 archives are read, also when `cat` has
        joined them. Links, sparse members and compressed archives are errors.

        Args:
            paths: The archives. One may be a folder, a pattern, or a list of up to a million such
                as `"{a,b}-{000..127}.tar::c.tar"`.
            ext: The extensions of each field, such as `["jpg;png", "cls"]`.
            index_paths: What `wds2idx` wrote, one for each archive. These decide the samples, and
                one that does not fit is an error. By default "a.idx" or "a.tar.idx" is used if it
                fits, and `[]` uses none. `wds2idx` misplaces long names in GNU archives, so such an
                index does not fit.
            dtypes: A type of DALI's or NumPy's for each field; uint8 by default.
            missing_component_behavior: What becomes of a sample that lacks a field. DALI's default
                is "empty".
            case_sensitive_extensions: Whether case matters in `ext`.
            labels: The extension, such as "cls", of members that hold a class's number as text.
                That field is then an int64, and is added if `ext` lacks it. `dataset.labels` reads
                them all.
            classes: Names for those numbers.
        """
        return described(WebDataset.of(**_arguments(locals())), cls)

    @constructor
    def from_recordio(cls, paths: Paths, *, index_paths: Paths | None = None) -> Dataset:
        """MXNet's records, read in place: bytes and float32 labels, as `fn.readers.mxnet` gives.

        A record with no data, as in files of faces, is no sample. A file that is cut between two
        records shows that only against an index.

        Args:
            paths: The .rec files. One may be a folder, a pattern, or "train-{000..127}.rec".
            index_paths: One for each file, or one for all. By default, those beside the files.
        """
        return described(RecordIO.of(paths, index_paths=index_paths), cls)

    @constructor
    def from_tfrecord(
        cls, paths: Paths, fields: Paths | None = None, *, index_paths: Paths | None = None
    ) -> Dataset:
        """The features of `tf.train.Example` records, as `fn.readers.tfrecord` gives them.

        A record with a wrong checksum, or with several strings in a feature, is a bad sample. A
        file that is cut or compressed is an error, as is a damaged length in one with no index. A
        feature called "label" or "image/class/label" gives `dataset.labels`, which reads every
        record.

        Args:
            paths: The files. One may be a folder, a pattern, or "train-{000..127}.tfrecord".
            fields: The features to read; by default all of the first record's. Each has one axis,
                and is uint8, int64 or float32. One that a record lacks is empty.
            index_paths: What `tfrecord2idx` wrote. By default, those beside the files are used.
                With none, every record's length is read once, and kept for later runs.
        """
        return described(TFRecord.of(paths, fields, index_paths), cls)

    @constructor
    def from_lmdb(cls, path: Paths) -> Dataset:
        """Caffe's records, read in place: bytes and an int32 label, as `fn.readers.caffe` gives.

        Pixels that are not encoded have DALI's shape, height by width by channels, though Caffe's
        own tools write channels first. It needs no `lmdb` package and takes no lock, so nothing may
        write to the database meanwhile. For other values, such as Caffe2's, use `from_python`.

        Args:
            path: A database's folder or file, or a list of them.
        """
        return described(Lmdb.of(path), cls)

    @constructor
    def from_python(cls, source: Any, *, num_workers: int | None = None) -> Dataset:
        """The items of anything with `__len__` and `__getitem__`, such as a PyTorch `Dataset`.

        In a worker, `random`, `np.random`, PyTorch and the generators among the source's attributes
        are seeded for each sample from the seed, the epoch and its position, and for `dataset[i]`
        from `i`. Zipped sources draw alike. With no workers nothing is seeded, since the program
        shares those generators.

        An exception makes a bad sample after four tries, but a worker's death is never masked.
        Ctrl-C fails a sample that is not made 3 seconds later, since a pipeline would wait for it.
        A source is read ahead by up to 512 samples, or by 32 batches if they come to 8 MiB at most.

        `labels` is None, and the fingerprint covers only the length and the fields' names. A pickle
        holds the source. A serialized pipeline cannot, so it runs only beside its dataset.

        Args:
            source: Its items are arrays, tensors, Pillow's images, lists of numbers, numbers, text
                or bytes, or nested tuples or dicts of those. A dict names its fields, and a tuple's
                are "data", "label", "field_2" and so on. The types are those of the first item, or
                of a list's first 2,000, and an empty list fits any. Python's numbers are int64 or
                float64, and a fraction among whole ones is an error that is never masked.
            num_workers: The processes that call it: by default one for each core, up to 8, or none
                for a list or an array. They are forked now, so they see the source as it is now and
                cannot use CUDA. Each has its own position in files that are open for reading. They
                end with the dataset or the program.
        """
        return described(Python.of(source, num_workers), cls)

    @constructor
    def from_parquet(
        cls, paths: Paths, fields: Paths | None = None, *, classes: Sequence[str] | None = None
    ) -> Dataset:
        """The rows of Parquet files, read in place. They are shuffled by row groups.

        A null is a bad sample, as is each row of a damaged row group. Files whose fields differ in
        type are an error.

        Args:
            paths: The files. One may be a folder, a pattern, or "train-{000..127}.parquet". A
                folder is read at any depth, less hidden files and marks such as `_SUCCESS`. One
                that holds several splits, or a Delta table, is an error.
            fields: The columns to read, such as `["image", "meta.score"]`; all by default. A folder
                such as "year=2020/" gives a field too, which is int32 if its values fit and
                otherwise text. Below a pattern, it has to be named here.
            classes: The labels' names, in the order of their numbers. It renumbers a `ClassLabel`,
                or names the integers of a column called "label".
        """
        return described(Parquet.of(paths, fields, classes), cls)

    @constructor
    def from_huggingface(
        cls, source: Any, fields: Paths | None = None, *, classes: Sequence[str] | None = None
    ) -> Dataset:
        """The rows of a Hugging Face dataset, read in place from its Arrow files.

        A file that is compressed, or from which a dictionary or view column is read, is read
        through once on opening, and is shuffled by blocks.

        Args:
            source: A `save_to_disk` folder, .arrow files, or a `datasets.Dataset`. That one's
                `select`, `filter`, `shuffle` and renamings apply, but not its format,
                `with_transform` or a cast to another sampling rate. Its pictures may be paths, if
                all are local files. Columns that are only in memory are copied to a file in
                `TMPDIR` that lasts as long as the program, so use `save_to_disk` to keep a pickle.
            fields: As for `from_parquet`.
            classes: As for `from_parquet`.
        """
        return described(HuggingFace.of_source(source, fields, classes), cls)

    @constructor
    def from_jsonl(
        cls, paths: Paths, fields: Paths | None = None, *, classes: Sequence[str] | None = None
    ) -> Dataset:
        """The lines of JSON Lines files, also in .gz and .zst. Opening reads them through once.

        A field's type is that of the first 2,000 lines or 8 MiB: int64, uint64, float64, bool or
        text. A line that is no JSON, lacks a field or has another type is a bad sample. A BOM, CRLF
        and blank lines are fine.

        A compressed file can only be read from its start, so it is cut into at most 16 blocks, each
        of which is decompressed from there. Give the reader a `cache`, or use many small files.

        Args:
            paths: The files. One may be a folder, a pattern, or "train-{000..127}.jsonl". A folder
                with .json beside .jsonl, or with a file beside its compressed copy, is an error.
            fields: The keys to read, as for `from_parquet`.
            classes: Names for the numbers under "label".
        """
        return described(JsonLines.of(paths, fields, classes), cls)

    @constructor
    def from_megatron(cls, prefix: Paths) -> Dataset:
        """The documents of Megatron's .bin and .idx files, read in place, as the field "tokens".

        A document is all of its sentences. Where the index marks no document's end, each of its
        sequences is one. A .bin that contradicts its .idx or lacks one is an error, as are pairs
        whose types differ.

        Args:
            prefix: A pair's path, with or without an ending; a folder or a pattern; or a list of
                those. A .bin may be in numbered parts, as Pythia's is.
        """
        return described(Megatron.of(prefix), cls)

    @constructor
    def concat(cls, datasets: Iterable[Dataset]) -> Dataset:
        """One after the other, with indices running on. `MixtureSampler` takes them as its groups.

        It has `labels` if all the parts do. Classes that have names are numbered together: as in a
        part's `classes=`, or as in a part that has them all, or else in sorted order. Parts that
        have a file name in common get their folder in front of it in `source_info`.

        Args:
            datasets: They may be of different kinds. Their fields go by position, and must agree in
                number, dtype and number of dimensions. One name in two positions is an error.
        """
        return dataset_of(_noted(Parts.joined(_parts_of_each("concat", datasets))), cls)

    @constructor
    def zip(cls, datasets: Iterable[Dataset]) -> Dataset:
        """The fields of datasets of one length, side by side.

        Args:
            datasets: Their samples are paired by index alone. The labels are those of the first one
                that has any.
        """
        each = _parts_of_each("zip", datasets)
        return dataset_of(Parts.of(Zipped.of(each).over(each)), cls)

    @spell_checked
    def sequences(
        self,
        length: int,
        *,
        overlap: int = 0,
        split: bool = True,
        seed: int | None = None,
        pad_value: float | Mapping[str, float] = 0,
        dtype: Any = None,
    ) -> Dataset:
        """Packs these samples, as documents, into sequences. All the fields are packed alike.

        Each field must have one axis, and all one length within a document. Two int64 fields are
        added: "position_ids", which restart with each document and each sequence, and "document",
        each token's index in `documents`. Padding has 0 and -1 there.

        Every token comes once in an epoch, but for the overlap. No separator is added, and an empty
        document is in no sequence. A null or damaged document is an error now, and one that goes
        bad later makes its sequences bad samples.

        Args:
            length: The tokens in a sequence, below 2²⁴.
            overlap: How many of them the next one repeats, where a document is cut. `sequences(n +
                1, overlap=1)` gives `n` inputs and targets, and loses no target.
            split: Whether the documents lie end to end. If not, they are fitted whole, and only
                those longer than `length` are cut. That wastes under 0.3% on the lengths of web
                pages and chats, and more where all are alike: 10% if each is 0.3 of `length`.
            seed: Shuffles the documents among their neighbours, once. The reader shuffles the
                sequences in each epoch.
            pad_value: A number, or a dict by field such as `{"labels": -100}`, whose default is 0.
            dtype: A wider integer type, or a dict of them by field; by default the stored one.
                Corpora that are concatenated need one type. Text needs "uint8", and gives its
                bytes.
        """
        recipe = Sequences.of(self._parts, length, overlap, split, seed, pad_value, dtype)
        return dataset_of(Parts.of(recipe.over(self._parts)), type(self))

    @cached_property
    def documents(self) -> Dataset | None:
        """The dataset that these sequences were made of. In a concatenation, the indices run on."""
        own = self._parts.documents()
        return None if own is None else dataset_of(own, type(self))

    def __len__(self) -> int:
        return self._parts.size

    @property
    def _native(self) -> native.Dataset:
        return self._parts.opened()

    def __getitem__(self, index: int) -> Any:
        """Returns the sample's array, or a tuple of arrays if there are several fields."""
        index = self._position(index)
        own = self._parts.opened()
        fields = range(own.field_count)
        if audit := current_audit.get():
            for field in fields:
                audit.inspect(own, field, index)
        arrays = own.read_fields(index)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def source_info(self, index: int) -> str:
        """Returns the name that the reader gives the sample's first field."""
        return os.fsdecode(self._native.source_info(self._position(index)))

    @spell_checked
    def index_of(self, source_info: PathLike) -> int:
        """Returns the index of the sample with this name in any field, or before it was packed."""
        index = self._native.index_of(os.fsencode(source_info))
        if index is None:
            index = self._parts.index_of_kept(os.fsdecode(source_info))
        if index is None:
            raise ValueError(
                f"no sample is called {os.fspath(source_info)!r}; names look like "
                f"{self.source_info(0)!r}"
            )
        return index

    @cached_property
    def labels(self) -> NDArray[np.int64] | None:
        """Each sample's label, if it has one from a folder, a list or `labels=`. Read-only."""
        labels = self._parts.labels()
        if labels is not None:
            labels.flags.writeable = False
        return labels

    @cached_property
    def classes(self) -> list[str] | None:
        """The name of each label number, if the labels were folders or text."""
        return self._parts.classes()

    @property
    def field_names(self) -> list[str]:
        """Each field's name: a column's, a member's or a pattern's stem; or "data" and "label"."""
        return self._parts.field_names()

    def shapes(self, field: int = 0) -> NDArray[np.int64]:
        """Returns a row with each sample's shape in that field. It may open every file."""
        count = self._native.field_count
        if not -count <= operator.index(field) < count:
            raise IndexError(f"field {field} is out of range for {count} field(s)")
        return self._native.shapes(field % count)

    @property
    def fingerprint(self) -> str:
        """A hash of the samples' names and order, which ties states and tables to this dataset.

        It also covers members, row counts, the window, a pack's shapes and an archive's keys or
        offsets. It leaves out labels, and the folder that absolute names share, so correcting a
        label or moving the data keeps it. A table still fits if fields were only appended.
        """
        return self._native.fingerprint

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} samples, fingerprint {self.fingerprint}>"

    def __getstate__(self) -> tuple[Any, ...]:
        return self._parts.stored().members(), self.fingerprint

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, given, fingerprint = state
        self._parts = _noted(Parts.restored(Stored.restored(given)))
        if self.fingerprint != fingerprint:
            raise RuntimeError(
                f"the dataset has changed since it was pickled: its fingerprint was {fingerprint} "
                f"and is now {self.fingerprint}"
            )

    def _position(self, index: int) -> int:
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} samples")
        return index % len(self)


def _arguments(scope: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in scope.items() if name not in ("self", "cls")}


def _parts_of_each(method: str, datasets: Any) -> list[Parts]:
    is_list = isinstance(datasets, Iterable) and not isinstance(datasets, (set, frozenset, Dataset))
    each = list(datasets) if is_list else []
    if not is_list or not all(isinstance(one, Dataset) for one in each):
        raise TypeError(f"{method} takes a list of datasets, not {datasets!r:.80}")
    if not each:
        raise ValueError(f"{method} needs at least one dataset")
    return [*map(parts_of, each)]


def _checked_parts(recipe: Recipe, job: Job | None = None) -> Parts:
    parts = Parts.described(recipe, job)
    recipe = parts.parts[0].recipe
    if named := parts.numbering():
        used: Iterable[int] = range(len(named.classes))
        if labels := parts.parts[0].labels:
            require_no_twins(named, where_is(recipe))
            used = np.flatnonzero(np.bincount(labels.values)).tolist()
        elif named.is_chosen:
            parts.labels()  # A pack's must be among them.
        check_in_program(recipe, named, used)
    return parts


def _noted(parts: Parts) -> Parts:
    if named := parts.numbering():
        note_in_program((part.recipe for part in parts.parts), named)
    return parts


def described(recipe: Recipe, kind: type[Dataset] = Dataset) -> Dataset:
    return dataset_of(_checked_parts(recipe), kind)


def dataset_of(parts: Parts, kind: type[Dataset] = Dataset) -> Dataset:
    dataset = kind.__new__(kind)
    dataset._parts = parts  # noqa: SLF001
    return dataset


def parts_of(dataset: Dataset) -> Parts:
    return dataset._parts  # noqa: SLF001


def native_of(dataset: Dataset) -> native.Dataset:
    return parts_of(dataset).opened()


def describe_for_operator(
    text: bytes, access: native.Access
) -> list[native.Part] | tuple[bool, bytes]:
    """The parts; or whether the arguments are at fault, and the message."""
    try:
        members, job = json.loads(text), Job(native.Problems(False), access)
        stored = Stored.restored(members)
        is_new = members["is_new"]
        return (
            _checked_parts(stored.recipes[0], job) if is_new else Parts.restored(stored, job)
        ).for_reader()
    except Exception as error:
        hide_queries(error)
        return isinstance(error, (ValueError, TypeError)), os.fsencode(str(error))


def namer_of(dataset: Dataset) -> Callable[[int], str]:
    """From an index to the name that a person knows: in a pack, the one that it came with."""
    parts = parts_of(dataset)
    if not any(part.notes and part.notes.names for part in parts.parts):
        return dataset.source_info
    return lambda index: (
        dataset.source_info(index) if (kept := parts.kept_name(index)) is None else kept
    )


def files_of(dataset: Dataset) -> Sources:
    """For whatever is made from its samples or their names."""
    own = native_of(dataset)
    return [None] if own.is_remote else own.probe.paths()
