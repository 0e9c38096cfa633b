"""Memory that other ranks can reach: shared windows, RMA windows, and the room for them."""
