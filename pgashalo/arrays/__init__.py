"""Distributed arrays: grids, meshes, their fields, and the plans that move them."""
