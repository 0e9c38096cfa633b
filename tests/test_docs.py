"""Every Python example in the README and the docs runs, and every link leads somewhere."""

import re
import sys

import pytest
from launch import ROOT, mpirun

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

RUNNER = """
import sys
for path in sys.argv[1:]:
    with open(path, encoding="utf-8") as file:
        exec(compile(file.read(), path, "exec"), {"__name__": "__main__"})
"""


def examples(page, way=None):
    """Those that import `pgashalo.interop.<way>`, which tests/interop runs, or else the others."""
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```$", page.read_text(encoding="utf-8"))
    ways = [re.search(r"pgashalo\.interop\.(\w+)", code) for code in blocks]
    return [code for code, found in zip(blocks, ways, strict=True) if (found and found[1]) == way]


def run_examples_of(way):
    """Call on every rank."""
    codes = [code for page in PAGES for code in examples(page, way)]
    assert codes
    for code in codes:
        exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run_on_two_ranks(page, tmp_path):
    scripts = [tmp_path / f"example_{k + 1}.py" for k in range(len(examples(page)))]
    for script, code in zip(scripts, examples(page), strict=True):
        script.write_text(code, encoding="utf-8")
    runner = RUNNER.replace("sys.argv[1:]", repr([str(script) for script in scripts]))
    assert mpirun(2, sys.executable, "-c", runner, cwd=tmp_path).returncode == 0


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
    return anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
