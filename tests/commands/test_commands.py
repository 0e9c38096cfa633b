"""`pgashalo info`, `pgashalo check`, and what all commands share."""

import sys

import pytest
from launch import mpirun, on_ranks


def test_info():
    text = mpirun(2, "pgashalo", "info", two_hosts=True).stdout
    assert "nodes          2" in text and "host-a, host-b: 1 rank" in text
    assert all(word in text for word in ("MPI", "shared memory", "vector level"))


def verdicts(job):
    return {line.split()[0]: line.split()[1] for line in job.stdout.splitlines()}


@pytest.mark.parametrize("two_hosts", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_check(two_hosts, tmp_path):
    job = mpirun(2, "pgashalo", "check", two_hosts=two_hosts, cwd=tmp_path)
    all_well = dict.fromkeys(["auto", "shm", "rma", "p2p", "segments", "atomics", "files"], "ok")
    assert verdicts(job) == all_well | ({"shm": "skipped:"} if two_hosts else {})
    assert list(tmp_path.iterdir()) == []


def check_with(fault, *words):
    import ctypes
    import time

    import pgashalo as ph
    from pgashalo.commands import check
    from pgashalo.commands.cli import main

    if fault == "wrong":
        ph.Segment.read = lambda *args: None
        ph.Segment.fetch_add = lambda *args: 0
    elif ph.world().rank == 1:
        stops = {"crash": lambda *args: ctypes.string_at(8), "hang": lambda *args: time.sleep(60)}
        ph.Segment.compare_swap = stops[fault]
    check.TRANSPORTS = ()
    sys.exit(main(["check", *words]))


def test_check_names_each_failure_and_its_cure(tmp_path):
    job = on_ranks(2, check_with, "wrong", "--folder", str(tmp_path / "absent"), check=False)
    assert job.returncode == 1
    for words in ("wrong words", "gave a number twice", "cannot write in", "PGASHALO_RMA=0"):
        assert words in job.stdout
    assert job.stdout.count("FAILED") == job.stdout.count("Cure:") == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "seconds", "words"), [("crash", 60, "Segmentation fault"), ("hang", 4, "no end")]
)
def test_check_names_the_cure_when_mpi_never_returns(fault, seconds, words):
    job = on_ranks(2, check_with, fault, "--timeout", str(seconds), check=False, timeout=40)
    assert job.returncode and f"atomics FAILED: {words}" in job.stderr and "Cure:" in job.stderr


@pytest.mark.parametrize(
    ("module", "arguments", "complaint"),
    [
        ("pgashalo.commands.cli", ["check", "--transport", "shm"], "wrong cells"),
        ("pgashalo_bench.cli", ["halo", "--edges", "4", "--variants", "pgashalo"], "wrong ghost"),
    ],
)
def test_a_broken_exchange_is_caught(module, arguments, complaint):
    code = (
        f"import sys, pgashalo, {module}; pgashalo.Halo.exchange = lambda self: None; "
        f"sys.exit({module}.main({arguments}))"
    )
    result = mpirun(2, sys.executable, "-c", code, check=False)
    assert result.returncode != 0 and complaint in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("command", "complaint"),
    [("pgashalo check --fast", "unrecognized"), ("pgashalo-bench halo --edges 1", "start at 2")],
)
def test_an_error_of_all_ranks_is_printed_once(command, complaint):
    result = mpirun(3, *command.split(), check=False)
    assert result.returncode != 0 and result.stderr.count(complaint) == 1


def lonely_failure():
    import argparse

    import pgashalo as ph

    console = ph.Console("solver")
    sys.modules["pgashalo.runtime.console"].PATIENCE_SECONDS = 0.2
    console.among(ph.world())
    assert vars(console.parse(argparse.ArgumentParser(), [])) == {}
    if ph.world().rank == 1:
        console.fail("no luck", 7)
    ph.world().Barrier()


def test_an_error_of_one_rank_is_printed_and_ends_the_job():
    result = on_ranks(2, lonely_failure, check=False, timeout=60)
    assert result.returncode != 0 and "solver: no luck" in result.stderr


def run_commands():
    import argparse
    import types

    import pgashalo as ph

    def spill(args):
        raise MemoryError

    module = types.SimpleNamespace(__name__="tool.spill", add_arguments=id, run=spill)
    console, parser, ended = ph.Console("tool"), argparse.ArgumentParser(), []
    console.add_commands(parser, "COMMAND", module)
    args = console.start(parser, ["spill"])
    console.at_end(lambda: ended.append(True))
    assert console.run(lambda: args.run(args), status=9, label="error: ") == 9 and ended


def test_a_commands_failure_is_one_line_and_a_status():
    assert on_ranks(2, run_commands).stderr == "tool: error: out of memory\n"
