"""The manual's code runs, it builds with sound links, it covers every public name, and is short."""

import html
import inspect
import re

import pytest
from nvidia.dali import backend
from support.pipelines import python
from support.places import ROOT

import dali_sampletrack as st

GUIDES = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*(ROOT / f"{name}.md" for name in ("README", "CONTRIBUTING", "CHANGELOG")), *GUIDES]


def code_of(page):
    """The page's blocks as one script, apart from those that say why they cannot run here."""
    blocks = re.findall(r"(<!-- not run: .+ -->\n+)?```python\n((?s:.*?))```", page.read_text())
    return "\n".join(code for excuse, code in blocks if not excuse)


# test_first_program.py runs the README's, which needs data.
@pytest.mark.parametrize("page", [*filter(code_of, GUIDES)], ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page) + "\nprint('the page ran')\n")
    done = python("page.py", cwd=tmp_path)
    assert done.stdout.endswith("the page ran\n")


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("examples/recipes/*.py")), ids=lambda p: p.name)
def test_recipes_run(recipe, tmp_path):
    python(recipe, cwd=tmp_path)


def test_the_manual_can_be_read_in_an_evening():
    assert len(PAGES) <= 24
    assert sum(len(page.read_text().split()) for page in PAGES) < 26_000


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_code_names_only_pages_and_headings_that_exist():
    suffixes = (".py", ".h", ".cc", ".cu", ".jinja")
    folders = ("benchmarks", "dali_sampletrack", "examples", "native", "tests")
    paths = [one for name in folders for one in (ROOT / name).rglob("*") if one.suffix in suffixes]
    for path in [ROOT / "pyproject.toml", *(one for one in paths if "_lib" not in one.parts)]:
        for name, heading in re.findall(r"(docs/[\w-]+\.md)#?([\w-]*)", path.read_text()):
            assert (ROOT / name).exists(), f"{path}: {name}"
            titles = re.findall(r"(?m)^#+ (.*)", (ROOT / name).read_text())
            anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in titles]
            assert heading in ["", *anchors], f"{path}: {name}#{heading}"


def test_the_site_builds_and_its_reference_describes_every_public_name(tmp_path):
    python("-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path, cwd=ROOT)
    page = (tmp_path / "docs/reference.html").read_text()
    headings = set(re.findall(r'<h[34] id="[\w.]*?(\w+)"', page))
    # A signature names every argument, but describes none.
    prose = re.sub(r'(?s)<div class="doc-signature.*?</div>', "", page[page.index("<article") :])
    described = set(re.findall(r"\w+", html.unescape(re.sub(r"<.*?>", " ", prose))))

    names = set(st.__all__)
    arguments = set(backend.GetSchema("sampletrack__NumpyReader").GetArgumentNames())
    for public in (getattr(st, name) for name in st.__all__):
        members = [member for member in dir(public) if not member.startswith("_")]
        members = members if inspect.isclass(public) else []
        names.update(members)
        for one in filter(callable, [public, *(getattr(public, member) for member in members)]):
            arguments.update(inspect.signature(one).parameters)
    assert names - headings == set()
    assert {one for one in arguments - described - {"self"} if one[0] != "_"} == set()
    assert "--row-shape" in page
