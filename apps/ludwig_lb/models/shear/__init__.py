"""Lees-Edwards planes: their motion, and the populations that cross them."""
