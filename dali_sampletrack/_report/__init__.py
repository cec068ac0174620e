"""An HTML page and a CSV file about the samples that stand out in a saved table."""

from .csv import is_report_csv, write_csv
from .page import render_page
from .scores import Scores
from .subject import Subject

__all__ = ["Scores", "Subject", "is_report_csv", "render_page", "write_csv"]
