"""Thermal noise: the generators of all sites, and the noise in the collision."""
