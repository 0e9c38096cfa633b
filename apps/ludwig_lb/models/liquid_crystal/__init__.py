"""Liquid crystals and active nematics: `free_energy lc_blue_phase`."""
