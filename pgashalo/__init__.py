"""One-sided halo exchange for NumPy arrays."""
