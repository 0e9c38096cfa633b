"""The statistics of whole runs, against Ludwig's logs."""

import pytest
from launch import TRANSPORTS
from ludwig import compare
from ludwig.reference import OURS, TIERS, cases, check_cases

slow = pytest.mark.slow
LONGEST = "serial-ah01-125"  # 10,000 steps
COUNTS = (1, 2, 3, 8)


@pytest.mark.parametrize("ranks", [pytest.param(n, marks=() if n == 2 else slow) for n in COUNTS])
def test_our_cases(ranks, tmp_path):
    check_cases(cases(*(f"{tier}/own-*" for tier in TIERS)), tmp_path, ranks)


@slow
@pytest.mark.parametrize("ranks", COUNTS)
@pytest.mark.parametrize("tier", TIERS)
def test_ludwigs_cases(tier, ranks, tmp_path):
    folders = [f for f in cases(f"{tier}/[is]*") if f.name != LONGEST]
    check_cases(folders, tmp_path, ranks)


@slow
@pytest.mark.parametrize("ranks", COUNTS)
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_periodic_cases_on_each_transport(transport, ranks, tmp_path):
    folders = cases("A/serial-dist-*", "A/own-m10-bulk")
    check_cases(folders, tmp_path, ranks, "--transport", transport)


@slow
@pytest.mark.parametrize("ranks", COUNTS)
def test_the_long_calibration(ranks, tmp_path):
    check_cases(cases(f"C/{LONGEST}"), tmp_path, ranks)


def test_the_comparison_notices_the_last_digits(tmp_path):
    source = OURS / "C/own-sediment/expected.log"
    (tmp_path / "log").write_text(source.read_text().replace("1.1407970e-03", "1.1407972e-03", 1))
    assert compare.main([str(source), str(source)]) == 0
    assert compare.main([str(source), str(tmp_path / "log")]) == 1
