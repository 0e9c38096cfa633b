"""Requests from outside, and the flags that the apps share."""

import argparse
import json
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from launch import finish, run, start

import pgashalo as ph
from pgashalo.commands.cli import main
from pgashalo.elastic.control import Folder, Listener

SAMPLES = Path(__file__).with_name("samples") / "control-version-1"

PROGRAM = """
import os, sys, time
import numpy as np
import pgashalo as ph

def start(comm):
    return ph.Grid(50, comm=comm).field()

with ph.Job(ph.Schedule(control="control")) as job:
    for u in job.phases(start):
        for step in job.steps():
            u.interior[...] += np.arange(50)[u.slices]
            time.sleep(0.005)
            if job.comm.bcast(os.path.exists("stop")):
                break
    if job.comm:
        assert (u.interior == job.step * np.arange(50)[u.slices]).all()
"""


def wait_for(path, job):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert job.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


def test_resizing_from_outside(tmp_path, capsys):
    control = tmp_path / "control"

    def ask(*words):
        status = main(["resize", str(control), *words, "--timeout", "60"])
        return status, "".join(capsys.readouterr())

    job = start(["mpiexec", "-n", 2, sys.executable, "-c", PROGRAM], cwd=tmp_path)
    try:
        wait_for(control / "job.json", job)
        assert control.stat().st_mode & 0o777 == 0o700
        assert "2 -> 1 ranks" in run("pgashalo", "resize", control, 1).stdout
        assert "Ranks: 1" in ask()[1]
        assert ask("1") == (0, "The job already has 1 ranks.\n")
        status, text = ask("99999")
        assert status == 1 and "99999 ranks are too many" in text
        for k, content in enumerate(["three", '{"version": 1, "ranks": 1.5}', '{"version": 2}']):
            (tmp_path / "draft").write_text(content)
            (tmp_path / "draft").rename(control / f"request-0{k}.json")
        status, text = ask("2")
        assert status == 0 and "1 -> 2 ranks" in text
    finally:
        (tmp_path / "stop").touch()
        result = finish(job)
    assert result.stdout.count("Resize at step") == 2
    assert result.stderr.count("is refused") == 4
    status, text = ask("2")
    assert status == 1 and "no running job" in text


def test_a_directory_that_others_can_write_is_refused(tmp_path, capsys):
    tmp_path.chmod(0o770)
    with pytest.raises(ph.Error, match="others can write"):
        Listener(tmp_path, 2, 4)
    assert main(["resize", str(tmp_path), "2"]) == 1
    assert "others can write" in capsys.readouterr().err


def test_one_job_to_a_directory_and_unanswered_requests_are_withdrawn(tmp_path, capsys):
    with closing(Listener(tmp_path, 2, 4)) as listener:
        with pytest.raises(ph.Error, match="already listens"):
            Listener(tmp_path, 2, 4)
        assert main(["resize", str(tmp_path), "3", "--timeout", "0.05"]) == 1
        assert "is withdrawn" in capsys.readouterr().err
        assert not list(listener.requests())


def test_a_job_on_another_host_keeps_its_directory_until_it_is_gone(tmp_path, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("socket.gethostname", lambda: "far")
        listener = Listener(tmp_path, 2, 4)
    status = (tmp_path / "job.json").read_text()
    with pytest.raises(ph.Error, match="on far already listens"):
        Listener(tmp_path, 2, 4)
    del listener
    assert not list(tmp_path.iterdir())
    (tmp_path / "job.json").write_text(status)  # as a kill leaves it
    Listener(tmp_path, 2, 4).close()


def test_the_stored_samples_are_understood(tmp_path, capsys):
    with closing(Listener(tmp_path, 2, 4)) as listener:
        written = json.loads((tmp_path / "job.json").read_text())
        shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
        tmp_path.chmod(0o700)
        assert list(listener.requests()) == [("1", 3, None)]
        assert main(["resize", str(tmp_path)]) == 0
        assert "Ranks: 2 since step 50, at most 8" in capsys.readouterr().out
        listener.answer("2", True, "Done.")
        with closing(Folder(tmp_path)) as folder:
            assert folder.read("answer-2.json") == folder.read("answer-1.json")
            assert written.keys() == folder.read("job.json").keys()


def parsed(line):
    parser = argparse.ArgumentParser()
    ph.Schedule.add_arguments(parser)
    return ph.Schedule.from_arguments(parser.parse_args(line.split()))


def test_the_flags():
    assert parsed("") == ph.Schedule()
    line = "--resize 50:3 --rebalance 10 --resize 0:2 --control here"
    assert parsed(line) == ph.Schedule({0: 2, 50: 3}, 10, "here")


@pytest.mark.parametrize(
    "line",
    ["--resize 5", "--resize 5:0", "--resize=-1:2", "--resize 5:2 --resize 5:3", "--rebalance 0"],
)
def test_bad_flags_are_refused(line, capsys):
    with pytest.raises(SystemExit):
        parsed(line)
    assert f"argument {line[:5]}" in capsys.readouterr().err
