"""A forked child sees the arrays as they were at the fork, and cannot hurt the job."""

import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest
from launch import on_ranks


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def children():
    import pgashalo as ph
    from pgashalo.memory import snapshots

    u = ph.Grid((8, 40_000), periodic=True).field(halo=1)
    halo, segment = ph.Halo(u), ph.Segment(5000)
    rows = ph.Mesh([ph.world().rank], []).field()
    arrays = [u.data, segment.data, rows.data]

    subprocess.run(["true"], preexec_fn=os.getpid, check=True)
    assert not snapshots._copied

    def writer(go, expected):
        go.wait()
        assert all((array == expected).all() for array in arrays)
        for array in arrays:
            array[...] = 99
        with pytest.raises(ph.Error, match="forked child"):
            halo.exchange()
        with pytest.raises(ph.Error, match="forked child"):
            u.gather()

    forking = multiprocessing.get_context("fork")
    go, writers = forking.Event(), []
    for value in (1, 2, 3):
        for array in arrays:
            array[...] = value
        writers.append(forking.Process(target=writer, args=(go, value)))
        writers[-1].start()
    for array in arrays:
        array[...] = 4
    go.set()
    for process in writers:
        process.join()
    assert [process.exitcode for process in writers] == [0, 0, 0]
    halo.exchange()
    assert all((array == 4).all() for array in arrays)

    for ending, status in [(ValueError("in the child"), 1), (SystemExit(7), 7), (None, 0)]:
        if not (child := os.fork()):
            if ending:
                raise ending
            return
        assert status_of(child) == status
    u.interior[...] = np.pi
    halo.exchange()
    assert (u.data == np.pi).all()
    sys.stdout.write("done\n")


def test_forked_children():
    result = on_ranks(2, children)
    assert result.stdout == "done\ndone\n" and "ValueError: in the child" in result.stderr
