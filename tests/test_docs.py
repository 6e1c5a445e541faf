"""The README, the manual and the tutorials' index. Doctest runs the manual's examples."""

import json
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

from tools import write_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def text_of(path):
    text = path.read_text("utf-8")
    if path.suffix != ".ipynb":
        return text
    cells = json.loads(text)["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def prose_of(path):
    return re.sub(r"(?s)```.*?```", "", text_of(path))


def links_in(path):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(path)))
    return [unquote(each) for each in targets if "://" not in each]


def python_blocks(path):
    return re.findall(r"(?s)```python\n(.*?)```", text_of(path))


@pytest.mark.parametrize("page", [*PAGES, *NOTEBOOKS, ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for link in links_in(page):
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), link
        if page.parent != ROOT:  # `labkit lab` copies only these.
            assert target.relative_to(ROOT).parts[0] in ("docs", "notebooks"), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose_of(target))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_indexes_list_every_page():
    assert {each.name for each in PAGES[1:]} - {"README.md"} <= {*links_in(ROOT / "docs/README.md")}
    index, *tutorials = NOTEBOOKS
    listed = [each for each in dict.fromkeys(links_in(index)) if each.endswith(".ipynb")]
    assert listed == [each.name for each in tutorials]


def test_all_code_in_the_manual_is_a_doctest():
    assert [b for page in PAGES[1:] for b in python_blocks(page) if not b.startswith(">>>")] == []


def test_the_readmes_example_learns():
    (example,) = python_blocks(ROOT / "README.md")
    exec(example, names := {})
    assert names["model"].history.acc.iloc[-1] > 0.75


@pytest.mark.parametrize("path", NOTEBOOKS[1:], ids=lambda path: path.name)
def test_a_tutorial_is_saved_small_with_pictures_and_checks_every_cell(path):
    text = path.read_text("utf-8")
    assert "image/png" in text and len(text) < 200_000
    assert "widget-view" not in text and "nbval" not in text.lower()
    assert all(cell.get("execution_count", 1) for cell in json.loads(text)["cells"])


def test_the_reference_is_current():
    stored = {path.name: path.read_text("utf-8") for path in write_reference.FOLDER.iterdir()}
    written = write_reference.pages()
    stale = [name for name in stored | written if stored.get(name) != written.get(name)]
    assert not stale, "Run: make reference"


@pytest.mark.parametrize("module", write_reference.MODULES)
def test_every_public_class_and_function_has_a_docstring(module):
    described = {
        name: write_reference.own_docstring(value)
        for name, value in write_reference.public_names(module).items()
        if write_reference.is_described(value)
    }
    assert [name for name, text in described.items() if not text] == []
