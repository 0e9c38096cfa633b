"""Where: memory that other ranks can reach, in shared windows and MPI RMA windows."""
