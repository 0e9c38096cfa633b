/* Every function of the header, as a user's kernel calls it. calls.f90 does the same.
 * Each returns the number of the first check that fails, or 0. */
#include <pgashalo.h>
#include <string.h>

#define CHECK(condition) if (!(condition)) return __LINE__

/* Fill the ghosts of the halo's own field and of `a`, and then add those of `b` twice. */
int halo_calls(int64_t halo, void *a, void *b) {
    int done = 0;
    CHECK(pgashalo_exchange(halo, NULL) == PGASHALO_SUCCESS);
    CHECK(pgashalo_wait(halo) == PGASHALO_BAD_CALL);
    CHECK(pgashalo_start(halo, &a) == PGASHALO_SUCCESS);
    CHECK(pgashalo_start(halo, &a) == PGASHALO_BAD_CALL);
    while (!done) CHECK(pgashalo_test(halo, &done) == PGASHALO_SUCCESS);
    CHECK(pgashalo_wait(halo) == PGASHALO_SUCCESS);
    CHECK(pgashalo_accumulate(halo, PGASHALO_SUM, &b) == PGASHALO_SUCCESS);
    CHECK(pgashalo_start_accumulate(halo, PGASHALO_SUM, &b) == PGASHALO_SUCCESS);
    CHECK(pgashalo_wait_for(halo, -1) == PGASHALO_BAD_CALL);
    CHECK(pgashalo_wait_for(halo, 60) == PGASHALO_SUCCESS);
    return 0;
}

/* The other rank has not started. */
int time_out(int64_t halo) {
    CHECK(pgashalo_start(halo, NULL) == PGASHALO_SUCCESS);
    CHECK(pgashalo_wait_for(halo, 0.01) == PGASHALO_TIMEOUT);
    CHECK(strstr(pgashalo_error(), "waits for rank 1"));
    return 0;
}

int refused(int64_t handle) {
    CHECK(pgashalo_exchange(handle, NULL) == PGASHALO_BAD_HANDLE);
    CHECK(pgashalo_notify(handle, 0, 0, 1, 0) == PGASHALO_BAD_HANDLE);
    CHECK(strstr(pgashalo_error(), "is not the handle of an open Segment"));
    return 0;
}

/* Write the first two values to the other rank, and read the second back into the third. */
int segment_calls(int64_t segment, int other, double *values) {
    int64_t slot;
    uint32_t value;
    CHECK(pgashalo_write(segment, other, 0, &values[0], 8, 0) == PGASHALO_SUCCESS);
    CHECK(pgashalo_write_notify(segment, other, 8, &values[1], 8, 3, 7, 0) == PGASHALO_SUCCESS);
    CHECK(pgashalo_write(segment, other, 9, values, 8, 0) == PGASHALO_BAD_CALL);
    CHECK(pgashalo_waitsome(segment, 0, 4, &slot) == PGASHALO_SUCCESS && slot == 3);
    CHECK(pgashalo_reset(segment, slot, &value) == PGASHALO_SUCCESS && value == 7);
    CHECK(pgashalo_wait_queue(segment, 0) == PGASHALO_SUCCESS);
    CHECK(pgashalo_read(segment, other, 8, &values[2], 8, 0) == PGASHALO_SUCCESS);
    CHECK(pgashalo_wait_queue(segment, 0) == PGASHALO_SUCCESS);
    CHECK(pgashalo_notify(segment, other, 5, 1, 0) == PGASHALO_SUCCESS);
    CHECK(pgashalo_waitsome(segment, 5, 1, &slot) == PGASHALO_SUCCESS);
    CHECK(pgashalo_reset(segment, slot, NULL) == PGASHALO_SUCCESS);
    return 0;
}
