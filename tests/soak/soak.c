/* The loop of soak.py: it writes the cells, exchanges, and counts the wrong ghosts. */
#include <stdint.h>

#include "pgashalo/interop/include/pgashalo.h"

/* Any bits. Half the cells keep theirs for many steps, so that new bytes often equal the old. */
static uint64_t value(int64_t cell, int64_t step) {
    const uint64_t mixed =
        (uint64_t)(cell + ((cell % 2 ? step : step / 64) << 20)) * 0x9e3779b97f4a7c15u;
    return mixed ^ mixed >> 29;
}

/* `data` has four rows of `length`, of which the outer two are ghosts, on a ring of two ranks.
 * Returns the wrong cells, or a negative code. */
int64_t soak(int64_t handle, uint64_t *data, int64_t length, int rank, int64_t step, int64_t end) {
    int64_t wrong = 0;
    for (; step < end; step++) {
        for (int64_t k = 0; k < 2 * length; k++)
            data[length + k] = value(2 * length * rank + k, step);
        int code = step % 3 ? pgashalo_exchange(handle, 0) : pgashalo_start(handle, 0), done;
        if (!code && step % 3 == 0 && !(code = pgashalo_test(handle, &done)))
            code = pgashalo_wait(handle);
        if (code) return -code;
        for (int64_t k = 0, theirs = 2 * length * (1 - rank); k < length; k++)
            wrong += (data[k] != value(theirs + length + k, step)) +
                     (data[3 * length + k] != value(theirs + k, step));
    }
    return wrong;
}
