"""ludwig-lb through resizes and rebalances."""

import re
import shutil

import pytest
from launch import mpirun, on_ranks
from ludwig import compare
from ludwig.reference import OURS, cases, check_cases

# Both parities of the in-place sweep, growing and shrinking, in runs as short as ten steps.
CHANGES = ("0:2", "1:3", "4:1", "7:3", "8:2", "13:1", "15:3", "33:2")


def resizes(*changes):
    return [word for change in changes for word in ("--resize", change)]


def test_our_cases_with_resizes(tmp_path):
    check_cases(cases("*/own-*"), tmp_path, 3, *resizes(*CHANGES), "--rebalance", "3")
    log = (tmp_path / "own-m10-bulk/log").read_text()
    found = re.findall(r"(?m)^Resize at step (\d+): (\d) -> (\d) ranks in [\d.]+ s", log)
    assert found[:3] == [("0", "3", "2"), ("1", "2", "3"), ("4", "3", "1")]


@pytest.mark.slow
@pytest.mark.parametrize("tier", "ABC")
def test_ludwigs_cases_with_resizes(tier, tmp_path):
    folders = [f for f in cases(f"{tier}/[is]*") if f.name != "serial-ah01-125"]
    check_cases(folders, tmp_path, 3, *resizes("0:2", "3:3", "6:1", "7:2", "24:3"))
