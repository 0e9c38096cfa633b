"""The statistics of whole runs, against Ludwig's logs."""

import pytest
from launch import TRANSPORTS
from ludwig import compare
from ludwig.reference import COUNTS, OURS, TIERS, cases, check_cases, in_rotation

slow = pytest.mark.slow
LONGEST = "serial-ah01-125"  # 10,000 steps
OWN = [f"{tier}/own-*" for tier in TIERS]


@pytest.mark.kernels
def test_our_cases(tmp_path):
    check_cases(cases(*OWN), tmp_path, 2)


@slow
@pytest.mark.parametrize("ranks", COUNTS)
def test_our_cases_on_other_counts(ranks, tmp_path, request):
    check_cases(in_rotation(cases(*OWN), ranks, request), tmp_path, ranks)


@slow
@pytest.mark.parametrize("ranks", COUNTS)
@pytest.mark.parametrize("tier", TIERS)
def test_ludwigs_cases(tier, ranks, tmp_path, request):
    folders = [f for f in cases(f"{tier}/[!o]*") if f.name != LONGEST]
    check_cases(in_rotation(folders, ranks, request), tmp_path, ranks)


@slow
@pytest.mark.parametrize("ranks", COUNTS[1:])
def test_periodic_cases_on_each_transport(ranks, tmp_path, request):
    folders = cases("A/serial-dist-*", "A/own-m10-bulk")
    for transport in in_rotation(TRANSPORTS, ranks, request, COUNTS[1:]):
        (tmp_path / transport).mkdir()
        check_cases(folders, tmp_path / transport, ranks, "--transport", transport)


@slow
def test_the_long_calibration(tmp_path, request):
    for ranks in COUNTS if request.config.getoption("--all-ranks") else [1]:
        (tmp_path / str(ranks)).mkdir()
        check_cases(cases(f"C/{LONGEST}"), tmp_path / str(ranks), ranks)


def test_the_comparison_notices_the_last_digits(tmp_path):
    source = OURS / "C/own-sediment/expected.log"
    (tmp_path / "log").write_text(source.read_text().replace("1.1407970e-03", "1.1407972e-03", 1))
    assert compare.main([str(source), str(source)]) == 0
    assert compare.main([str(source), str(tmp_path / "log")]) == 1
