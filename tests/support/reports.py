"""Reads a report's page and its CSV file."""

import base64
import csv
import io
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from PIL import Image


class Page(HTMLParser):
    def __init__(self, html=None):
        super().__init__()
        self.tags, self.texts, self.cards = [], [], {}
        self._card = None
        self.feed(html or Path("table-report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append((tag, attributes))
        if tag == "li":
            self._card = self.cards[int(attributes["id"].removeprefix("sample-"))] = {"text": ""}
        elif self._card is not None:
            self._card.update(attributes)

    def handle_endtag(self, tag):
        if tag == "li":
            self._card = None

    def handle_data(self, text):
        self.texts.append(text)
        if self._card is not None:
            self._card["text"] += text

    @property
    def text(self):
        return " ".join("".join(self.texts).split())


def pixels(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))))


def rows(path="table-report.csv"):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
