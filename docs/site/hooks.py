"""MkDocs hooks that make the site from the repository, with no second copy of anything."""

import os
import re
import subprocess
import sys
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[2]
COMMANDS_MARK = "<!-- The commands' help goes here. -->"
DATA_OPTIONS = "how to read the data, as in st.Dataset:\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Gives the site the repository's layout, so that the same links work in both."""
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    linked = {
        (page.parent / target).resolve()
        for page in pages
        for target in re.findall(r"\]\(([^:)#]+)[)#]", page.read_text())
    }
    own = {*pages, *filter(Path.is_file, linked), ROOT / "docs/site/style.css"}
    theme = [file for file in files if file.src_dir != config.docs_dir]
    return Files([*theme, *(_site_file(path, config) for path in sorted(own))])


def _site_file(path: Path, config: MkDocsConfig) -> File:
    name = path.relative_to(ROOT).as_posix()
    file = File(name, str(ROOT), config.site_dir, config.use_directory_urls)
    if path.suffix not in (".md", ".css", ".svg", ".png"):
        file.dest_uri += ".txt"  # A browser then shows a source file, and does not download it.
    return file


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace(COMMANDS_MARK, _commands()) if COMMANDS_MARK in markdown else markdown


def _commands() -> str:
    """Each command's help, and then once the options that several of them share."""
    sections, shared = [], ""
    for name in re.findall(r"(?m)^ {4}(\w+) ", _help()):
        text, _, options = _help(name).partition(DATA_OPTIONS)
        _usage, *paragraphs = text.strip().split("\n\n")
        prose = [one for one in paragraphs if not one.splitlines()[0].endswith(":")]
        lists = "\n\n".join(one for one in paragraphs if one not in prose)
        also = ["It also takes [the dataset's options](#the-datasets-options)."] * bool(options)
        sections += [f"### sampletrack {name}", *prose, f"```text\n{lists}\n```", *also]
        shared = options or shared
    return "\n\n".join([*sections, "### The dataset's options", f"```text\n{shared}```"])


def _help(*command: str) -> str:
    arguments = [sys.executable, "-m", "dali_sampletrack", *command, "--help"]
    environment = {**os.environ, "COLUMNS": "80", "NO_COLOR": "1"}
    return subprocess.check_output(arguments, cwd=ROOT, env=environment, text=True)
