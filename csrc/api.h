/* What Python sees of the C core. The cffi build reads this file.
 *
 * The core knows addresses and counters. It never calls MPI.
 */
#ifndef PGASHALO_API_H
#define PGASHALO_API_H

#include <stdbool.h>
#include <stdint.h>

/* ---- Moves: strided copies and reductions (copy.c, reduce.c) ---- */

enum { PH_MAX_DIMS = 8 };

enum ph_op { PH_REPLACE, PH_SUM, PH_MIN, PH_MAX, PH_PROD };

enum ph_type {
    PH_OPAQUE, /* can only be copied */
    PH_BOOL,
    PH_INT8, PH_INT16, PH_INT32, PH_INT64,
    PH_UINT8, PH_UINT16, PH_UINT32, PH_UINT64,
    PH_HALF, PH_FLOAT, PH_DOUBLE, PH_LONG_DOUBLE,
    PH_COMPLEX_FLOAT, PH_COMPLEX_DOUBLE, PH_COMPLEX_LONG_DOUBLE
};

/* An address. In a double buffer, odd exchanges use `address + flip`. */
typedef struct {
    uintptr_t address;
    int64_t flip;
} ph_place;

typedef struct {
    int64_t count, dst_stride, src_stride; /* strides in bytes */
} ph_dim;

/* A nest of loops, outermost first, around a run of contiguous bytes. */
typedef struct {
    int64_t run;
    int16_t dims; /* at least 2 */
    int16_t ways; /* 2: two boxes of one shape share a pass, as opposite faces share cache lines */
    int16_t type;
    /* Where not null, these byte offsets stand in for the strides of the outermost loop. */
    const int64_t *dst_index, *src_index;
    ph_place dst[2], src[2];
    ph_dim dim[PH_MAX_DIMS];
} ph_move;

typedef struct {
    const ph_move *move;
    int64_t count;
} ph_moves;

void ph_run(const ph_moves *moves, int op, bool odd);

/* ---- Counters and waiting (notify.c) ---- */

int64_t ph_now(void);
/* Sleep for `ns`, or until someone rings `bell`, which the caller has armed. It may be null. */
void ph_nap(uint32_t *bell, int64_t ns);
void ph_ring(uint32_t *bell);
/* Delay each protocol step by a random time below `ns`, to shake out races. */
void ph_set_jitter(int64_t ns, uint64_t seed);
void ph_jitter(void);

/* ---- Replaying a plan (replay.c) ---- */

/* One direction of a link that copies from array to array. Either end may do the copy. */
typedef struct {
    uint64_t *turn; /* 2n - 1 while exchange n is being copied, then 2n; null if there is none */
    ph_moves moves;
} ph_direct;

/* All that one round exchanges with one other rank. */
typedef struct {
    int32_t todo;     /* zero once the link has finished */
    uint64_t *mine;   /* the last exchange that I have started; null if MPI carries the link */
    uint64_t *theirs; /* the same of the other rank; points to `arrived` if MPI carries the link */
    uint64_t arrived;
    uint32_t *bell;   /* the other rank's */
    ph_direct out, in;
    ph_moves unpack;
} ph_link;

typedef struct {
    ph_moves pack, local;
    ph_moves ordered; /* run last, once every link has finished */
    ph_link *link;
    int32_t links;
    bool uses_mpi;
} ph_round;

enum ph_status { PH_IDLE, PH_RUNNING, PH_COMPLETE, PH_CLOSED, PH_REFUSED };

struct ph_route;

typedef struct {
    int32_t status, lock;
    struct ph_route *route; /* the one in flight */
    int32_t round, op;
    bool local_done, crowded;
    uint32_t *bell;
    int64_t finished, copy_ns, wait_ns;
    int64_t latency_ns; /* simulated: how long a start takes to be seen within a node */
} ph_plan;

/* One way to run a plan, such as the update or the accumulation of a halo. */
typedef struct ph_route {
    ph_plan *plan;
    ph_round *round;
    int32_t rounds, op;
    uint64_t epoch; /* counts the starts */
} ph_route;

/* Each returns the plan's status, or PH_REFUSED if the call does not fit it. */
int ph_start(ph_route *route);
int ph_advance(ph_plan *plan);
/* Advance until complete or idle for `ns`, spinning or else asleep. */
int ph_linger(ph_plan *plan, int64_t ns, bool asleep);
/* Linger briefly; a complete exchange is ended, which gives PH_IDLE. */
int ph_finish(ph_plan *plan);
int ph_exchange(ph_route *route);

/* ---- The slots and atomics of GASPI segments (slots.c) ---- */

/* A slot of [first, end) that is not zero, looking from `start` on; -1 if none is within `ns`. */
int64_t ph_slots_spin(uintptr_t slots, int64_t first, int64_t end, int64_t start, int64_t ns);
/* Sleep for at most `ns`, unless one of those slots is set or `bell` rings. */
void ph_slots_nap(uintptr_t slots, int64_t first, int64_t end, uintptr_t bell, int64_t ns);
/* Copy, and then set a slot and ring its owner's bell, unless `slot` is zero. */
void ph_deliver(uintptr_t dst, const void *src, int64_t bytes, uintptr_t slot, uint32_t value,
                uintptr_t bell);
void ph_collect(void *dst, uintptr_t src, int64_t bytes);
/* Each returns what was there before. */
uint32_t ph_slot_reset(uintptr_t slot);
uint64_t ph_fetch_add(uintptr_t word, uint64_t amount);
uint64_t ph_compare_swap(uintptr_t word, uint64_t expected, uint64_t value);

/* ---- Memory (memory.c) ---- */

enum { PH_HUGE_PAGE = 2097152 };

/* Map a file, or zeroed private memory if `fd` is negative. Null on failure. */
void *ph_map(int fd, int64_t bytes);
void ph_unmap(void *address, int64_t bytes);
/* Back a range with memory now. False if touching it would raise SIGBUS. */
bool ph_populate(uintptr_t address, int64_t bytes);
/* Ask for huge pages on a range of a mapped file. The kernel may decline. */
void ph_collapse(uintptr_t address, int64_t bytes);

/* Before a fork: bring a private copy up to date. */
void ph_mirror(uintptr_t copy, uintptr_t original, int64_t bytes);
/* In the child: make a window private zeros, and move the copy onto its own part, or bar that. */
bool ph_detach(uintptr_t window, int64_t bytes, uintptr_t own, int64_t own_bytes, uintptr_t copy);
/* End the process with the status last set, and run no exit handler. */
void ph_set_exit_status(int status);
void ph_exit_now(void);

#endif
