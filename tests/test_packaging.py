"""An sdist makes a wheel that works outside the checkout."""

import sys
import sysconfig
import zipfile

import pytest
from launch import ROOT, run

INTEROP_SOURCES = ["include/pgashalo.h", "include/pgashalo.f90", "xla_handler.c"]


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_has_every_command(tmp_path):
    backend = f"from setuptools import build_meta; build_meta.build_sdist({str(tmp_path)!r})"
    run(sys.executable, "-c", backend, cwd=ROOT)
    (sdist,) = tmp_path.glob("*.tar.gz")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    quick = {"PGASHALO_CFLAGS": "-O0", "PGASHALO_SIMD": "portable"}
    run(
        *pip,
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        sdist,
        cwd=tmp_path,
        env=quick,
        timeout=400,
    )
    (wheel,) = tmp_path.glob("*.whl")
    tops = {
        name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name
    }
    assert tops == {"pgashalo", "pgashalo_bench", "ludwig_lb", "lulesh"}
    carried = {f"pgashalo/interop/{name}" for name in INTEROP_SOURCES}
    assert carried <= set(zipfile.ZipFile(wheel).namelist())

    # With -S, Python sees only the wheel and the dependencies, and not the editable install.
    site = tmp_path / "site"
    run(*pip, "install", "--no-deps", "--no-compile", "--target", site, wheel)
    env = {
        "PYTHONPATH": f"{site}:{sysconfig.get_path('platlib')}",
        "MPI4PY_LIBMPI": f"{sys.prefix}/lib",
    }
    (tmp_path / "input").write_text("size 8_8_8\nN_cycles 2\nfree_energy none\n")
    for command, words in [
        (["pgashalo", "check", "--transport", "shm"], "shm   ok"),
        (["ludwig-lb"], "MLUPS"),
        (["lulesh", "--edge", "4"], "Final Origin Energy"),
        (["pgashalo-bench", "halo", "--edges", "4", "--seconds", "0.001"], "geometric mean"),
    ]:
        script = [sys.executable, "-S", site / "bin" / command[0], *command[1:]]
        assert words in run("mpiexec", "-n", 2, *script, cwd=tmp_path, env=env).stdout
