"""A D3Q19 lattice-Boltzmann solver that runs Ludwig's inputs."""
