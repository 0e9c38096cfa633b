"""Compares the JSON that a command writes with a sample that release 0.1.0 wrote."""

import json

from launch import ROOT


def sample(name):
    """The content of a file below tests/."""
    return json.loads((ROOT / "tests" / name).read_text())


def assert_holds(found, stored, where=()):
    """All that `stored` has is still in `found`, with the same types and version."""
    assert type(found) is type(stored), where
    assert found == stored or where != ("version",)
    if isinstance(stored, dict | list):
        for key in stored if isinstance(stored, dict) else range(len(stored)):
            assert_holds(found[key], stored[key], (*where, key))
