"""A process's place in the job: loading MPI, contexts, lifetimes, aborting and leaving."""
