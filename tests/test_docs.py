"""The examples in the README, the docs and the docstrings run, and the docs' links lead somewhere."""

import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import agenteval_nb as ae

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [path for path in sorted(ROOT.glob("agenteval_nb/**/*.py")) if ">>> " in path.read_text()]


def examples(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text())


def printed_by(blocks, folder):
    (folder / "page.py").write_text("\n".join(blocks))
    done = subprocess.run([sys.executable, "page.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if examples(page)], ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path):
    printed_by(examples(page), tmp_path)


def test_the_readme_runs_and_gives_the_figures_in_its_comments(tmp_path):
    blocks = examples(PAGES[0])
    printed = printed_by([*blocks, "print(old.report(), new.compare(old).report())"], tmp_path)
    figures = re.findall(r"# (\d+% passed \(.*?\)|Better: .*)", blocks[0])
    assert len(figures) == 2 and all(figure in printed for figure in figures), printed


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.name)
def test_docstrings_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)))
    assert outcome.attempted
    assert not outcome.failed


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, name, anchor))
    assert broken == []


def test_the_readme_lists_every_page_and_the_reference_every_name():
    readme, reference = PAGES[0].read_text(), (ROOT / "docs/reference.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [name for name in ae.__all__ if name[0] != "_" and not re.search(rf"`{name}\b", reference)] == []
