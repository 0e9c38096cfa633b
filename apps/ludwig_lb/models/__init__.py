"""The physics beyond a simple fluid: a package for each, listed in `table.py`."""
