"""Jobs that change shape while they run: redistribution, checkpoints, balancing and resizing."""
