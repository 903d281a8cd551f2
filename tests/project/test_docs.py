"""The manual is short, and points only at things that exist."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "installer/gpu_env"
MANUAL = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", ROOT / "wheels/README.md"]
NAMING_ONLY_SOURCES = ("architecture.md", "CONTRIBUTING.md")
SOURCE_ROOTS = (".ci/", "benchmarks/", "installer/", "manifests/", "tests/", "tools/")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", prose(target).lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@each_page
def test_source_paths_exist(page):
    for path in re.findall(r"`([\w.-]+/[\w./-]*)`", prose(page)):
        is_source = path.startswith(SOURCE_ROOTS) or path.endswith(".py")
        if (is_source or page.name in NAMING_ONLY_SOURCES) and "NAME" not in path:
            assert (ROOT / path).exists() or (PACKAGE / path).exists(), path


def test_the_readme_leads_to_every_page():
    readme = prose(ROOT / "README.md")
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_manual_has_at_most_20_000_words():
    assert sum(len(page.read_text().split()) for page in MANUAL) <= 20_000


def test_the_table_of_folders_is_in_the_order_that_import_linter_enforces():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    rows = re.findall(r"(?m)^\| `(\w+)(?:/|\.py)` \|", prose(ROOT / "docs/architecture.md"))
    assert rows == settings["tool"]["importlinter"]["contracts"][0]["layers"]
