"""Droplets and emulsions of a liquid crystal: `free_energy lc_droplet`."""
