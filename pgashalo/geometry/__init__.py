"""Who owns which points, which fill which, and where they lie in memory. No MPI."""
