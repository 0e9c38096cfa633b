/* The MPI calls that the core makes. Those that can fail put MPI's code in `*error`, unless one is
 * there already. Counts are in bytes, and a request is zero once it is complete. */
#ifndef PGASHALO_MPI_CALLS_H
#define PGASHALO_MPI_CALLS_H

#include "core.h"

enum { LARGEST_MESSAGE = 1 << 30 }; /* MPI's counts are ints, so longer transfers go in parts */

HIDDEN bool may_call_mpi(void);
HIDDEN bool threads_may_call_mpi_at_once(void);

HIDDEN ph_handle mpi_send(ph_handle comm, int rank, int tag, const void *data, int64_t bytes,
                          int32_t *error);
HIDDEN ph_handle mpi_receive(ph_handle comm, int rank, int tag, void *data, int64_t bytes,
                             int32_t *error);
HIDDEN bool mpi_test(ph_handle *request, int32_t *error);
HIDDEN bool mpi_probe(ph_handle comm);
/* Any one message, in memory from malloc; or null. */
HIDDEN void *mpi_take(ph_handle comm, int64_t *bytes);
HIDDEN void mpi_describe(int32_t error, char *text, int64_t size);

/* These count their requests in the window, so `window_test` must complete them. */
HIDDEN ph_handle window_put(ph_window *window, int rank, int64_t at, const void *data,
                            int64_t bytes, int32_t *error);
HIDDEN ph_handle window_get(ph_window *window, int rank, int64_t at, void *data, int64_t bytes,
                            int32_t *error);
HIDDEN bool window_test(ph_window *window, ph_handle *request, int32_t *error);
/* A Put that only a flush completes. */
HIDDEN void window_store(ph_window *window, int rank, int64_t at, const void *data, int64_t bytes,
                         int32_t *error);
HIDDEN void window_flush(ph_window *window, int rank, int32_t *error);
HIDDEN void window_sync(ph_window *window);

#endif
