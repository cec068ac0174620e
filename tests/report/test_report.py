import os
import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from hypothesis.extra import numpy as arrays
from support.reports import Page, pixels, rows
from support.tables import save_weights

import dali_sampletrack as st
from dali_sampletrack._cli import main
from dali_sampletrack._report import Scores, Subject, charts, render_page
from dali_sampletrack._report.thumbnail import thumbnail
from dali_sampletrack._tables.table import contents_of

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FLIPPED = [17, 4, 9]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def images():
    """Twenty images and their dynamics. Three have wrong labels, and the last was never seen."""
    images = np.random.default_rng(0).integers(0, 256, (20, 6, 7, 3), np.uint8)
    os.mkdir("data")
    for i, image in enumerate(images):
        np.save(f"data/{i:02}.npy", image)
    index = np.arange(19)
    logits = np.eye(3, dtype=np.float32)[index % 3]
    logits[FLIPPED] *= np.array([[3], [2], [1]])
    labels = (index + np.isin(index, FLIPPED)) % 3
    table = st.Dynamics(20, device="cpu")
    for sharpness in (1, 2, 3):
        table.update(index, logits * sharpness, labels)
        table.commit()
    table.save("table.npz")
    return images


class TestCommand:
    def test_wrong_labels_come_first_with_names_and_pictures(self, images, capsys):
        assert main(["report", "table.npz", "--data", "data", "--top", "5"]) == 0
        assert "table-report.html" in capsys.readouterr().out
        page = Page()
        assert list(page.cards) == [*FLIPPED, 0, 1]
        for index, card in page.cards.items():
            assert f"{index:02}.npy" in card["text"]
            np.testing.assert_array_equal(pixels(card["src"]), images[index])
        assert "Label 0, predicted 2" in page.cards[17]["text"]
        assert "Margin \N{MINUS SIGN}6" in page.cards[17]["text"]
        assert "1 not seen" in page.text and "Negative margin3 15.8%" in page.text
        figures = [attributes["id"] for tag, attributes in page.tags if tag == "figure"]
        assert figures == ["map", "margin", "confidence", "variability", "forgetting"]

    def test_the_csv_holds_every_sample(self, images):
        assert main(["report", "table.npz", "--data", "data"]) == 0
        *ranked, unseen = rows()
        assert [int(row["rank"]) for row in ranked] == list(range(1, 20))
        assert [float(row["margin"]) for row in ranked] == [-6, -4, -2] + [2] * 16
        assert all(row["name"] == f"{int(row['index']):02}.npy" for row in ranked)
        probability = 1 / (2 + np.exp([3, 6, 9]))
        assert float(ranked[0]["confidence"]) == pytest.approx(probability.mean(), rel=1e-5)
        assert {k: v for k, v in unseen.items() if v} == {"name": "19.npy", "index": "19"}
        assert 19 not in Page().cards

    def test_the_page_is_self_contained(self, images):
        assert main(["report", "table.npz", "--data", "data", "-o", "new/a #1.html"]) == 0
        html = Path("new/a #1.html").read_text(encoding="utf-8")
        page = Page(html)
        links = [v for _, a in page.tags for k, v in a.items() if k in ("src", "href")]
        (outside,) = (link for link in links if not link.startswith(("data:", "#sample")))
        assert len(rows(Path("new", unquote(outside)))) == 20 and "#" not in outside
        assert not re.search(r"<script|url\(|@import|https?:", html)

    def test_weights_without_data(self):
        save_weights([0.5, 7, 0.5, 0.25, 3], size=6)
        assert main(["report", "table.npz", "--csv-rows", "3"]) == 0
        page = Page()
        assert list(page.cards) == [1, 4, 0, 2, 3] and "Sample 1 Weight 7" in page.text
        assert "Median0.5" in page.text and "the first 3 samples" in page.text
        assert Path("table-report.csv").read_text() == (
            "index,rank,weight\n1,1,7.0\n4,2,3.0\n0,3,0.5\n"
        )
        assert main(["report", "table.npz", "--csv-rows", "all"]) == 0
        assert len(rows()) == 6

    def test_a_packed_dataset(self):
        st.pack(({"label": i, "image": np.eye(8) * i} for i in range(3)), "packed")
        save_weights([1, 2, 3])
        assert main(["report", "table.npz", "--data", "packed"]) == 0
        card = Page().cards[2]
        assert ".npy[2]" in card["text"]
        np.testing.assert_array_equal(pixels(card["src"]), np.eye(8) * 255)

    @pytest.mark.parametrize("kind", [st.SampleWeights, st.Dynamics])
    def test_a_table_with_no_updates(self, kind):
        kind(4, device="cpu").save("table.npz")
        assert main(["report", "table.npz"]) == 0
        assert "no committed updates" in Page().text and not Page().cards

    def test_names_stay_text(self):
        names = {
            b"<img src=x>&amp;{{ 1 }}": ("<img src=x>&amp;{{ 1 }}", ""),
            b'a",b;=1+1': ('a",b;=1+1', ""),
            b"=1+1": ("=1+1", "'"),
            b" @SUM(1)": (" @SUM(1)", "'"),
            b"+1": ("+1", "'"),
            b"-1": ("-1", "'"),
            b"'a": ("'a", "'"),
            b"\tline\r\nbreak": (r"\tline\r\nbreak", ""),
            b"caf\xe9": (r"caf\xe9", ""),
            "猫\u202egpj".encode(): (r"猫\u202egpj", ""),
        }
        os.mkdir("<b>")
        for name in names:
            np.save("<b>/" + os.fsdecode(name) + ".npy", np.zeros(1))
        save_weights(np.ones(len(names)))
        assert main(["report", "table.npz", "--data", "<b>"]) == 0
        page = Page()
        expected = [names[name] for name in sorted(names)]
        assert all(f"{text}.npy" in page.texts for text, _ in expected) and "<b>" in page.texts
        assert "img" not in [tag for tag, _ in page.tags]
        assert [row["name"] for row in rows()] == [f"{mark}{text}.npy" for text, mark in expected]
        assert len(Path("table-report.csv").read_bytes().splitlines()) == len(names) + 1

    def test_an_unreadable_sample_loses_only_its_thumbnail(self, images):
        os.truncate("data/04.npy", 140)
        assert main(["report", "table.npz", "--data", "data"]) == 0
        cards = Page().cards
        assert [index for index, card in cards.items() if "src" not in card] == [4]
        assert "04.npy" in cards[4]["text"] and "04.npy" in cards[4]["title"]

    def test_another_dataset_is_refused(self, images, capsys):
        table = st.SampleWeights(20, device="cpu")
        contents_of(table).fingerprint = st.Dataset("data").fingerprint
        table.save("table.npz")
        assert main(["report", "table.npz", "--data", "data"]) == 0
        os.rename("data/00.npy", "data/zz.npy")
        assert main(["report", "table.npz", "--data", "data"]) == 2
        error = capsys.readouterr().err
        assert contents_of(table).fingerprint in error and st.Dataset("data").fingerprint in error
        os.remove("data/zz.npy")
        assert main(["report", "table.npz", "--data", "data"]) == 2
        assert "has 20 samples, but data has 19" in capsys.readouterr().err

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["missing.npz"], "missing.npz"),
            (["mine.csv"], "mine.csv"),
            (["table.npz", "-o", "table.npz"], "must name an .html file"),
            (["table.npz", "-o", "mine.html"], "mine.csv exists and is not an earlier report"),
            (["table.npz", "-o", "mine.csv/a.html"], "Not a directory: 'mine.csv/a.csv'"),
            (["table.npz", "--rows"], "need --data"),
        ],
    )
    def test_errors_change_nothing(self, arguments, message, capsys):
        save_weights([1])
        Path("mine.csv").write_text("index,label\n")
        assert main(["report", *arguments]) == 2
        assert message in capsys.readouterr().err
        assert sorted(os.listdir()) == ["mine.csv", "table.npz"]
        assert rows("mine.csv") == []

    def test_a_count_must_be_positive(self, capsys):
        with pytest.raises(SystemExit):
            main(["report", "table.npz", "--top", "0"])
        assert "expected a positive integer" in capsys.readouterr().err


def test_the_page_stays_light_with_every_cell_filled():
    size, rng = 1_200_000, np.random.default_rng(0)
    columns = {
        "margin": rng.standard_normal(size, np.float32),
        "confidence": rng.random(size, np.float32),
        "variability": rng.random(size, np.float32) / 2,
        "forgetting": rng.integers(0, 500, size),
        "epochs": np.full(size, 1000),
        "label": rng.integers(0, 1000, size),
        "predicted": rng.integers(0, 1000, size),
    }
    scores = Scores(columns, np.ones(size, bool))
    top = scores.ranking(60)
    html = render_page(scores, top, Subject(), table_name="t", csv_name="c", csv_rows=1)
    assert len(html) < 250_000
    assert list(Page(html).cards) == np.argsort(columns["margin"])[:60].tolist()
    assert sum(map(int, re.findall(r": (\d+) samples?<", html.replace(",", "")))) == 4 * size


@quick
@given(
    some.lists(some.tuples(some.integers(0, 3), some.booleans()), min_size=1), some.integers(1, 9)
)
def test_ranking(samples, count):
    weights, seen = map(np.array, zip(*samples, strict=True))
    expected = sorted(range(len(seen)), key=lambda i: -weights[i] if seen[i] else np.inf)
    assert Scores({"weight": weights}, seen).ranking(count).tolist() == expected[:count]


class TestCharts:
    @quick
    @given(
        arrays.arrays(
            np.float32,
            some.integers(1, 8),
            elements={"allow_nan": False, "allow_infinity": False},
        )
        | arrays.arrays(np.uint16, some.integers(1, 8))
    )
    def test_any_values_fit_in_a_histogram(self, values):
        chart = charts.histogram(values, 400, 100)
        assert sum(bar.count for bar in chart.bars) == len(values)
        assert all(0 < bar.height <= 100 and 0 <= bar.left < 400 for bar in chart.bars)
        labels = [label for _, label in chart.x.ticks]
        assert len(set(labels)) == len(labels) >= 2

    def test_bars_match_numpy_and_do_not_mix_signs(self):
        values = np.random.default_rng(0).uniform(-1.95, 1.95, 5000)
        bars = charts.histogram(values, 400, 100).bars
        assert [bar.count for bar in bars] == np.histogram(values, 40, (-2, 2))[0].tolist()
        assert sum(bar.count for bar in bars if bar.negative) == (values < 0).sum()

    def test_the_map_has_confidence_up_and_variability_right(self):
        variability, confidence = np.array([0, 0, 0.5, np.nan]), np.array([1, 1, 0, np.nan])
        chart = charts.data_map(variability, confidence, np.array([True, True, True, False]))
        one, two = chart.shades
        assert (one.counts, two.counts) == ("1+", "2+")
        assert one.path == f"M{chart.x.length - 6} {chart.y.length - 6}h6v6h-6z"
        assert two.path == "M0 0h6v6h-6z"


class TestThumbnails:
    grey = np.linspace(0, 255, 48).round().reshape(6, 8)
    colour = np.stack([grey, 255 - grey, grey[::-1]], axis=2).astype(np.uint8)

    @pytest.mark.parametrize(
        ("sample", "expected"),
        [
            (grey / 255 - 3, grey),
            (grey[None].astype(np.float16), grey),
            (grey[:, :, None].astype(np.uint16) * 256, grey),
            (np.stack([grey * 0] * 3 + [grey] + [grey * 0] * 3), grey),
            (grey > 100, (grey > 100) * 255),
            (colour // 2, colour // 2),
            (colour.transpose(2, 0, 1) / 255, colour),
            (np.dstack([colour, colour[:, :, 0]]), colour),
            ((np.int64(3), np.ones(9), grey), grey),
            (np.where(grey == 0, -np.inf, grey > 100), (grey > 100) * 255),
            (np.full((6, 8), np.nan), np.full((6, 8), 128)),
            (np.full((300, 300), 0.1), np.full((88, 88), 128)),
            (np.kron(np.eye(88), np.ones((3, 3))), np.eye(88) * 255),
        ],
    )
    def test_layouts(self, sample, expected):
        np.testing.assert_array_equal(pixels(thumbnail(sample).uri), expected)

    @pytest.mark.parametrize("shape", [(), (64,), (100, 3), (0, 9, 9), (9, 9, 0), (5, 5, 5, 5)])
    def test_other_shapes_have_none(self, shape):
        assert thumbnail(np.zeros(shape)) is None

    @pytest.mark.parametrize(("shape", "small"), [((2000, 1000), (88, 44)), ((13, 9000), (13, 88))])
    def test_large_images_shrink(self, shape, small):
        assert pixels(thumbnail(np.ones(shape, np.uint8)).uri).shape == small
