"""Hands the cffi extensions to setuptools; pyproject.toml has everything else."""

import os

from setuptools import setup

setup(
    options={"build_ext": {"parallel": os.cpu_count()}},
    cffi_modules=[
        "csrc/build.py:pgashalo",
        "csrc/build.py:placement",
        "csrc/build.py:ludwig_lb",
        "csrc/build.py:colloids",
        "csrc/build.py:lulesh",
    ],
)
