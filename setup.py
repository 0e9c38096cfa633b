"""Hands the cffi extensions to setuptools; pyproject.toml has everything else."""

from setuptools import setup

setup(
    cffi_modules=[
        "csrc/build.py:pgashalo",
        "csrc/build.py:placement",
        "csrc/build.py:ludwig_lb",
        "csrc/build.py:colloids",
        "csrc/build.py:lulesh",
    ]
)
