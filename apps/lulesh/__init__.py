"""The Sedov blast of LULESH 2.0 on any number of ranks."""
