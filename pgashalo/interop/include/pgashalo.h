/* Drives pgashalo's exchanges and segments from compiled code.
 *
 * Python makes a Halo or a Segment, and passes its `handle`. From then on these functions are
 * global symbols, so a library that is loaded later links nothing. They never enter Python.
 *
 * Each returns PGASHALO_SUCCESS or one of the other codes, and waits for as long as the object's
 * `timeout=` says. One thread at a time may use a plan, and none may close it meanwhile.
 */
#ifndef PGASHALO_H
#define PGASHALO_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PGASHALO_SUCCESS,
    PGASHALO_TIMEOUT,    /* an exchange is still in flight, and the wait can be repeated */
    PGASHALO_RANK_LEFT,  /* a rank that is needed has left the program */
    PGASHALO_BAD_HANDLE, /* it is false, of the other kind, or its object is closed */
    PGASHALO_BAD_CALL,   /* bad arguments, the wrong order or the wrong thread; nothing was done */
    PGASHALO_FAILED      /* MPI has failed, or memory has run out */
};

enum { PGASHALO_REPLACE, PGASHALO_SUM, PGASHALO_MIN, PGASHALO_MAX, PGASHALO_PROD };

/* The message for this thread's last call that failed. */
const char *pgashalo_error(void);

/* `arrays` points to the first element of each array, which has the shape, type and strides of
 * the halo's own. NULL stands for its own. */
int pgashalo_exchange(int64_t handle, void *const *arrays);
int pgashalo_start(int64_t handle, void *const *arrays);
int pgashalo_test(int64_t handle, int *done);
int pgashalo_wait(int64_t handle);
int pgashalo_wait_for(int64_t handle, double seconds); /* in place of the halo's own time-out */
int pgashalo_accumulate(int64_t handle, int op, void *const *arrays);
int pgashalo_start_accumulate(int64_t handle, int op, void *const *arrays);

/* A segment's calls. Offsets are in bytes. A source is off limits until its queue is waited for. */
int pgashalo_write(int64_t handle, int rank, int64_t offset, const void *source, int64_t bytes,
                   int queue);
int pgashalo_write_notify(int64_t handle, int rank, int64_t offset, const void *source,
                          int64_t bytes, int64_t slot, uint32_t value, int queue);
int pgashalo_notify(int64_t handle, int rank, int64_t slot, uint32_t value, int queue);
int pgashalo_read(int64_t handle, int rank, int64_t offset, void *target, int64_t bytes, int queue);
int pgashalo_waitsome(int64_t handle, int64_t first, int64_t count, int64_t *slot);
int pgashalo_reset(int64_t handle, int64_t slot, uint32_t *value);
int pgashalo_wait_queue(int64_t handle, int queue);

#ifdef __cplusplus
}
#endif

#endif
