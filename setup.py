"""Hands the cffi extensions to setuptools; pyproject.toml has everything else."""

import os
import runpy

from setuptools import setup

setup(
    options={"build_ext": {"parallel": os.cpu_count()}},
    ext_modules=runpy.run_path("csrc/build.py")["extensions"](),
)
