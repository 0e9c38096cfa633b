"""What was public once keeps working, and all that is public is documented and tested."""

import json
import re
import sys
from pathlib import Path

import pytest
from interface import surface
from launch import ROOT, run

RECORDED = json.loads(surface.RECORD.read_text())
RENEW = "run tests/interface/surface.py"


@pytest.fixture(scope="module")
def names():
    code = "import json; from interface import surface; print(json.dumps(surface.names()))"
    return json.loads(run(sys.executable, "-c", code).stdout)


def test_no_recorded_name_or_signature_is_broken(names):
    broken = [
        path
        for path, old in RECORDED.items()
        if not path.startswith("$")
        if path not in names
        or (old is None) != ("parameters" not in names[path])
        or (old is not None and surface.breaks(old, names[path]["parameters"]))
    ]
    assert broken == []


def test_everything_public_is_recorded(names):
    new = [
        path for path, entry in names.items() if RECORDED.get(path, 0) != entry.get("parameters")
    ]
    assert new == [], RENEW


@pytest.mark.slow
def test_the_commands_have_the_recorded_flags():
    recorded = {key[2:]: flags for key, flags in RECORDED.items() if key.startswith("$")}
    assert surface.commands() == recorded, f"a flag may never go; for a new one, {RENEW}"


def test_every_name_has_a_docstring(names):
    assert [path for path, entry in names.items() if entry and not entry["doc"]] == []


def test_every_name_is_used_by_a_test(names):
    files = {*(ROOT / "tests").rglob("*.py")} - {Path(__file__), Path(surface.__file__)}
    text = "\n".join(path.read_text(encoding="utf-8") for path in files)
    words, members = set(re.findall(r"\w+", text)), set(re.findall(r"\.(\w+)", text))
    members |= set(re.findall(r"(\w+)=", text))
    unused = [
        path
        for path in names
        for parent, _, name in [path.rpartition(".")]
        if name not in (words if parent in surface.MODULES else members)
    ]
    assert unused == []


def test_the_reference_is_current(names):
    assert surface.REFERENCE.read_text(encoding="utf-8") == surface.reference(names), RENEW


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("a b=1", "a b=1 c=2 * d=3", False),
        ("a * b=1", "a b=1", False),
        ("a b", "a b=1", False),
        ("a b", "b a", True),
        ("a b=1", "a b=2", True),
        ("a b=1", "a b", True),
        ("a b=1", "a * b=1", True),
        ("a * b=1", "a * c=1", True),
        ("a", "a * b", True),
        ("*rest", "a=1 *rest", True),
    ],
)
def test_what_counts_as_a_break(old, new, broken):
    assert surface.breaks(old.split(), new.split()) == broken
