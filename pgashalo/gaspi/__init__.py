"""The inside of a `Segment`: how its writes, reads, notifications and atomics travel."""
