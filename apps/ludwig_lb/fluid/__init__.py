"""The lattice Boltzmann fluid on one block: populations, solids and boundaries."""
