"""A file is replaced whole or not at all, and no draft stays for good."""

import errno
import os
import sys
import time

import pytest
from launch import run

import pgashalo as ph
from pgashalo import files


@pytest.fixture(autouse=True)
def sweep_every_time(monkeypatch):
    monkeypatch.setattr(files, "SWEEP_REST", 0)


def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path):
    ph.io.write_text(path := tmp_path / "a", "früher")
    with pytest.raises(ph.Error, match=r"cannot write .*/a: No space"), ph.io.writing(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "full")
    assert os.listdir(tmp_path) == ["a"] and path.read_text("utf-8") == "früher"


def test_links_and_permissions_stay(tmp_path):
    (real := tmp_path / ("n" * 255)).write_text("old")
    real.chmod(0o640)
    (link := tmp_path / "link").symlink_to(real)
    ph.io.write_text(link, "new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o640


def test_what_cannot_be_written_is_known_beforehand(tmp_path):
    for path, cause in ((tmp_path, "it is a directory"), (tmp_path / "no" / "a", "No such file")):
        with pytest.raises(ph.Error, match=cause):
            ph.io.check_writable(path)
    ph.io.check_writable(tmp_path / "a")
    assert os.listdir(tmp_path) == []


def test_a_write_protected_file_stays(tmp_path, monkeypatch):
    (path := tmp_path / "a").write_text("old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # as it is for all users but root
    with pytest.raises(ph.Error, match="write-protected"):
        ph.io.write_text(path, "new")
    assert path.read_text() == "old"


def test_a_pipe_is_written_and_not_replaced():
    code = (
        "import pgashalo as ph, sys; ph.io.write_text('/dev/stdout', str('mpi4py' in sys.modules))"
    )
    assert run(sys.executable, "-c", code).stdout == "False"


def test_a_killed_writers_draft_goes_with_the_next_file_but_a_live_one_stays(tmp_path):
    code = "import os, pgashalo.files as f; f.Draft('killed'); os.kill(os.getpid(), 9)"
    run(sys.executable, "-c", code, cwd=tmp_path, check=False)
    assert len(os.listdir(tmp_path)) == 1
    with files.Draft(tmp_path / "live") as live:
        ph.io.write_text(tmp_path / "live", "from another writer")
        assert set(os.listdir(tmp_path)) == {"live", live.path.name}
        live.commit()
    assert os.listdir(tmp_path) == ["live"]


def test_without_locks_only_old_drafts_go(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "try_lock", lambda descriptor: None)
    with files.Draft(tmp_path / "a") as young, files.Draft(tmp_path / "a") as old:
        os.utime(old.path, (time.time() - 4000,) * 2)
        ph.io.write_text(tmp_path / "a", "")
        assert young.path.exists() and not old.path.exists()


def test_a_draft_in_an_open_folder_replaces_a_link_and_not_what_it_names(tmp_path):
    (tmp_path / "other").write_text("kept")
    (tmp_path / "a").symlink_to("other")
    folder = os.open(tmp_path, os.O_RDONLY)
    with files.Draft("a", dir_fd=folder, mode=0o600) as draft:
        files.write_at(draft.descriptor, b"new", 0)
        draft.commit(durable=False)
    os.close(folder)
    assert (tmp_path / "a").lstat().st_mode == 0o100600
    assert [(tmp_path / name).read_text() for name in ("a", "other")] == ["new", "kept"]
