"""The parts of a `Simulation` that depend on how the lattice is partitioned."""
