/* What a plan asks of each kind of link. */
#ifndef PGASHALO_LINKS_H
#define PGASHALO_LINKS_H

#include <string.h>

#include "progress.h"

/* What is left to do on a link. */
enum todo {
    MEET = 1,    /* see that the other rank has started */
    UNPACK = 2,  /* have its packed data, and unpack it */
    RECEIVE = 4, /* have the data that is copied directly */
    SEND = 8,    /* be done with our own data */
    POST = 16,   /* put our frame */
    THANK = 32,  /* tell the other rank that we have fetched its data */
};

enum arrays_are { OWN, SHARED, PRIVATE };

/* Opening follows the packing. Advancing does all that can be done at once. */
typedef struct {
    void (*open)(ph_plan *plan, const ph_leg *leg);
    void (*advance)(ph_plan *plan, const ph_leg *leg, int manner);
} link_kind;

extern HIDDEN const link_kind SHM_LINK, P2P_LINK, RMA_LINK;

/* Put memory behind the buffers that stand in for direct copies. */
HIDDEN bool shm_commit(ph_link *link);

INLINE void run_moves(const ph_plan *plan, const ph_moves *moves, int op, bool odd) {
    if (moves->count) ph_run(moves, op, odd, plan->base, plan->base);
}

INLINE bool is_odd(const ph_link *link) { return link->epoch & 1; }

INLINE char *part_at(const ph_plan *plan, const ph_leg *leg, const ph_part *part) {
    return resolve(part->place, is_odd(leg->link), plan->base);
}

INLINE int64_t size_in(const char *data) {
    int64_t bytes;
    memcpy(&bytes, data, sizeof bytes);
    return bytes;
}

INLINE int64_t bytes_to_send(const ph_plan *plan, const ph_leg *leg, const ph_part *part) {
    return leg->link->sized ? size_in(part_at(plan, leg, part)) : part->bytes;
}

INLINE void unpack(const ph_plan *plan, const ph_leg *leg) {
    jitter();
    run_moves(plan, &leg->unpack, plan->op, is_odd(leg->link));
    leg->link->todo &= ~UNPACK;
}

#endif
