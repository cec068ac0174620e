"""Usage: make_cases.py OUT_DIR. Writes small datasets as people really have them.

Each OUT_DIR/<case>/case.json holds "reader" (arguments; "{data}" is the case's data folder) and
the right result: either "expect", the files to be read, in index order, each equal to np.load
(an archive's only array; native byte order; complex as a last axis of 2), or "refuse", text
that the error must contain besides its cause.
Read with shuffle=False and a batch of 1 for one epoch.
"""

import io
import json
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np

STANDARD = "{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }"
ABC = ["a.npy", "b.npy", "c.npy"]
NO_TENSOR_TYPE = {
    f"dtype_{name}"
    for name in (
        [
            "longdouble",
            "clongdouble",
            "structured",
            "object",
            "unicode",
            "bytes",
        ]
    )
}


def sample(seed=0, dtype="<f4", shape=(3, 4)):
    return (np.arange(int(np.prod(shape))) + seed).reshape(shape).astype(dtype)


def npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version=version)
    return buffer.getvalue()


def npz(compression):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # ZipInfo has a fixed default timestamp
        archive.writestr(zipfile.ZipInfo("arr_0.npy"), npy(sample()), compression)
    return buffer.getvalue()


def handwritten(header, data=None, align=16):
    data = sample().tobytes() if data is None else data
    text = header + " " * (-(len(header) + 11) % align) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode() + data


def dataset(names, shape=(3, 4)):
    return {name: npy(sample(i, shape=shape)) for i, name in enumerate(names)}


def write_case(folder, files, expect=None, refuse=None, links=None, reader=None):
    data = folder / "data"
    data.mkdir(parents=True)
    for name, content in files.items():
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_bytes(content)
    for name, target in (links or {}).items():
        (data / name).symlink_to(target)
    result = {"refuse": refuse} if refuse else {"expect": expect or sorted(files)}
    spec = {"reader": reader or {"file_root": "{data}"}} | result
    (folder / "case.json").write_text(json.dumps(spec, indent=1))


def single_files():
    for code in [
        "i1",
        "i2",
        "i4",
        "i8",
        "u1",
        "u2",
        "u4",
        "u8",
        "f2",
        "f4",
        "f8",
        "bool",
        "longdouble",
        "c8",
        "c16",
        "clongdouble",
    ]:
        array = np.zeros((3, 4), code)  # zeroed first: long double has padding bytes
        array.real[...] = sample()
        yield f"dtype_{code}", npy(array)
    others = {
        "big_f4": ">f4",
        "big_i2": ">i2",
        "structured": [("x", "<f4"), ("y", "<i4")],
        "object": object,
        "unicode": "U4",
        "bytes": "S4",
        "datetime": "M8[s]",
        "timedelta": "m8[s]",
    }
    for name, dtype in others.items():
        yield f"dtype_{name}", npy(sample(dtype="i8").astype(dtype))
    for name, shape in {"scalar": (), "zero_1d": (0,), "zero_axis": (3, 0, 2)}.items():
        yield f"shape_{name}", npy(sample(7, shape=shape))
    for name, shape in {"2d": (3, 4), "4d": (2, 3, 4, 5), "7d": (2,) * 7}.items():
        yield f"fortran_{name}", npy(np.asfortranarray(sample(shape=shape)))
    for major in (1, 2, 3):
        yield f"version_{major}", npy(sample(), (major, 0))
    fortran = STANDARD.replace("False", "True")
    yield "header_align16_cnpy_libnpy", handwritten(STANDARD)
    yield "header_cnpy_u1", handwritten(STANDARD.replace("f4", "u1"), bytes(range(12)))
    yield "header_matlab_julia", handwritten(fortran)
    yield "header_matlab_bool", handwritten(fortran.replace("f4", "b1"), b"\0\1\1" * 4)
    for name, shape in {"1d": "(12,)", "0d": "()"}.items():
        header = fortran.replace("(3, 4)", shape)
        yield f"header_julia_{name}", handwritten(header)
    yield "header_ndarray_npy_no_comma", handwritten(STANDARD.replace(", }", "}"), align=64)
    yield "header_py2_long", handwritten(STANDARD.replace("(3, 4)", "(3L, 4L)"))
    yield "header_no_spaces", handwritten(STANDARD.replace(" ", ""))
    yield "header_double_quotes", handwritten(STANDARD.replace("'", '"'))
    yield (
        "header_key_order",
        handwritten("{'shape': (3, 4), 'fortran_order': False, 'descr': '<f4'}"),
    )
    yield "header_unaligned", handwritten(STANDARD + " ", align=1)
    yield "trailing_bytes", npy(sample()) + b"\0" * 37
    yield "trailing_second_array", npy(sample()) + npy(sample(50))


def broken_files():
    big = npy(sample(shape=(256, 256)))
    yield "truncated_tail", npy(sample())[:-8]
    yield "truncated_half", big[: len(big) // 2]
    yield "truncated_header", big[:40]
    yield "header_only", big[:128]
    yield "empty_file", b""
    yield (
        "lfs_pointer",
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 176\n"),
    )
    yield "shape_too_big", handwritten(STANDARD.replace("(3, 4)", "(300, 4)"))
    yield "shape_40gb", handwritten(STANDARD.replace("(3, 4)", "(100000, 100000)"))


def folders():
    for name, method in {"stored": zipfile.ZIP_STORED, "deflated": zipfile.ZIP_DEFLATED}.items():
        yield (
            f"npz_{name}",
            dict(
                files={"a.npz": npz(method)}, reader={"file_root": "{data}", "file_filter": "*.npz"}
            ),
        )
    layouts = {
        "upper_case": ["a.npy", "b.NPY"],
        "one_level": ["a.npy", "x/b.npy", "y/c.npy"],
        "nested": ["a.npy", "x/b.npy", "x/y/c.npy"],
        "only_nested": ["x/y/a.npy"],
        "spaces_unicode": ["a b.npy", "caf\u00e9.npy", "\u6570\u636e.npy"],
        "numeric": ["1.npy", "2.npy", "10.npy"],
    }
    for name, names in layouts.items():
        yield f"dir_{name}", dict(files=dataset(names))
    apple_double = b"\0\5\x16\7\0\2\0\0Mac OS X        ".ljust(4096, b"\0")
    yield "dir_macos", dict(files=dataset(ABC) | {"._a.npy": apple_double}, expect=ABC)
    yield "dir_hidden_file", dict(files=dataset([*ABC, ".old.npy"]), expect=ABC)
    yield "dir_hidden_dir", dict(files=dataset([*ABC, ".ipynb_checkpoints/a.npy"]), expect=ABC)
    stored = dataset(["a.npy", "../store/b.npy"])
    for name, link, target, found in [
        ("file", "b.npy", "../store/b.npy", "b.npy"),
        ("dir", "x", "../store", "x/b.npy"),
    ]:
        yield f"link_{name}", dict(files=stored, links={link: target}, expect=["a.npy", found])
    yield "link_dangling", dict(files=stored, links={"b.npy": "../gone.npy"}, refuse="b.npy")


def file_lists(out):
    def listed(content, names=ABC):
        return dict(
            files=dataset(names) | {"list.txt": content},
            expect=names,
            reader={"file_list": "{data}/list.txt"},
        )

    def lines(template, names=ABC, encoding="utf-8"):
        return "".join(template.format(name) for name in names).encode(encoding)

    for name, template in {
        "plain": "{}\n",
        "crlf": "{}\r\n",
        "blank_lines": "{}\n\n",
        "trailing_spaces": "{} \n",
    }.items():
        yield f"list_{name}", listed(lines(template))
    yield "list_label_column", listed(lines("{} 1\n")) | {"refuse": "list.txt"}
    yield "list_bom", listed(lines("{}\n", encoding="utf-8-sig"))
    yield "list_utf16", listed(lines("{}\r\n", encoding="utf-16"))
    yield "list_absolute", listed(lines(f"{out}/list_absolute/data/{{}}\n"))
    yield "list_backslashes", listed(lines("x\\{}\n"), [f"x/{name}" for name in ABC])
    names = ["a b.npy", "caf\u00e9.npy"]
    yield "list_spaces_unicode", listed(lines("{}\n", names), names)


def mismatches():
    for name, odd in {"dtype": sample(dtype="f8"), "rank": sample(shape=(2, 3, 4))}.items():
        yield f"mixed_{name}", dict(files=dataset(["a.npy"]) | {"b.npy": npy(odd)}, refuse="b.npy")
    pairs = {"file_root": "{data}", "fields": ["*_x.npy", "*_y.npy"]}
    yield (
        "pair_missing",
        dict(files=dataset(["1_x.npy", "1_y.npy", "2_x.npy"]), reader=pairs, refuse="2_x.npy"),
    )
    yield (
        "pair_renamed",
        dict(
            files=dataset(["1_x.npy", "1_y.npy", "2_x.npy", "3_y.npy"]),
            reader=pairs,
            refuse="2_x.npy",
        ),
    )
    yield (
        "rows_unequal",
        dict(
            files={"x.npy": npy(sample()), "y.npy": npy(sample(shape=(2,)))},
            reader={"file_root": "{data}", "fields": ["x.npy", "y.npy"]},
            refuse="y.npy",
        ),
    )


def main(out):
    for name, content in single_files():
        refuse = "a.npy" if name in NO_TENSOR_TYPE else None
        write_case(out / name, {"a.npy": content}, refuse=refuse)
    for name, content in broken_files():
        write_case(out / f"fault_{name}", dataset(ABC) | {"b.npy": content}, refuse="b.npy")
    for name, case in [*folders(), *file_lists(out), *mismatches()]:
        write_case(out / name, **case)
    write_case(out / "open_memmap", {}, expect=["a.npy"])
    mapped = np.lib.format.open_memmap(out / "open_memmap/data/a.npy", "w+", "<f4", (3, 4))
    mapped[:] = sample()
    mapped.flush()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
