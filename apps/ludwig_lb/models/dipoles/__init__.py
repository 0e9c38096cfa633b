"""Magnetic dipoles on the colloids, and their Ewald sum."""
