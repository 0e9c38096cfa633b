"""A mixture of three fluids."""
