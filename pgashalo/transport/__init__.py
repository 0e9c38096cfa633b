"""How a link moves its data: through shared windows, by MPI RMA, or by two-sided messages."""
