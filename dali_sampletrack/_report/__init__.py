"""An HTML page and a CSV file about the samples that stand out in a saved table."""

from .csv import csv_text
from .files import write_report
from .page import render_page
from .scores import Scores
from .subject import Subject

__all__ = ["Scores", "Subject", "csv_text", "render_page", "write_report"]
