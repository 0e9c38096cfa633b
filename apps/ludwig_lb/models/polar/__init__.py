"""Polar active fluids: `free_energy polar_active`."""
