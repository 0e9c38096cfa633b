/* Links within a node. tests/models/ holds their protocols for the Spin model checker.
 *
 * Each rank publishes the number n of the exchange that it has started, and needs to see the
 * other's n to finish. So neither gets more than one exchange ahead.
 *
 * Staged data is packed into one half of the link's buffer before n is published, and unpacked
 * from the other. The halves then swap roles, so a rank packs into what it has just unpacked. That
 * is free, since the other rank is done with it; and it is still in this rank's cache, so each
 * line crosses between the cores once in an exchange, not twice.
 *
 * Direct data is copied from array to array once both have started, by whoever claims it. The
 * sender is meant to, since it has the source in its cache; the receiver steps in if the sender
 * is elsewhere. Either way, a rank can finish without further help from the other.
 *
 * The arrays come with the call, so each start says where they are. A sender whose arrays are
 * private packs the direct data into a spare buffer as it starts. One that cannot reach the
 * receiver's does so when it claims the copy.
 */
#include "links.h"

/* The turn of exchange n is 4n plus one of these. */
enum { CLAIMED = 1, DELIVERED = 2, PACKED = 3, TURN_STATES = 4 };

INLINE uint64_t turn_value(const ph_link *link, int state) {
    return TURN_STATES * link->epoch + (uint64_t)state;
}

INLINE uint64_t *turn_of(const ph_link *link, const ph_direct *copy) {
    return &copy->turn[is_odd(link)];
}

INLINE void ring(const ph_plan *plan, const ph_link *link) {
    bell_ring(link->shm.bell, plan->operation.site->crowded);
}

INLINE bool back(const ph_direct *copy) {
    return !copy->spare_bytes || ph_populate(copy->spare, copy->spare_bytes);
}

bool shm_commit(ph_link *link) {
    ph_shm *shm = &link->shm;
    if (!shm->committed) shm->committed = back(&shm->send) && back(&shm->receive);
    return shm->committed;
}

static void open_link(ph_plan *plan, const ph_leg *leg) {
    ph_link *link = leg->link;
    const ph_shm *shm = &link->shm;
    const bool odd = is_odd(link);
    link->todo = MEET | UNPACK | (shm->send.turn ? SEND : 0) | (shm->receive.turn ? RECEIVE : 0);
    if (link->sized)
        copy_long(resolve(shm->outbox, odd, plan->base), part_at(plan, leg, leg->outbox),
                  bytes_to_send(plan, leg, leg->outbox));
    if (link->todo & (SEND | RECEIVE)) {
        shm->mine->arrays_are[odd] = plan->arrays_are;
        if (plan->arrays_are == SHARED)
            memcpy(shm->send.spots + odd * plan->arrays, plan->spot,
                   (size_t)plan->arrays * sizeof *plan->spot);
        if (plan->arrays_are == PRIVATE && link->todo & SEND) {
            run_moves(plan, &leg->pack_spare, PH_REPLACE, odd);
            counter_publish(turn_of(link, &shm->send), turn_value(link, PACKED));
            link->todo &= ~SEND;
        }
    }
    jitter();
    counter_publish(&shm->mine->started, link->epoch);
    ring(plan, link);
}

/* The bases of the other rank's arrays, or null if they are out of reach. Any but its own come
 * with the windows pinned. */
static const uintptr_t *reach(const ph_link *link) {
    const ph_shm *shm = &link->shm;
    const int arrays_are = shm->theirs->arrays_are[is_odd(link)];
    if (arrays_are != SHARED) return arrays_are == OWN ? shm->their_own : NULL;
    const ph_spot *spot = shm->receive.spots + is_odd(link) * shm->their_arrays;
    pin_windows();
    for (int64_t k = 0; k < shm->their_arrays; k++) {
        const uintptr_t window = spot[k].window ? find_window(spot[k].window) : 0;
        if (spot[k].window && !window) {
            unpin_windows();
            return NULL;
        }
        shm->their_given[k + 1] = window + (uintptr_t)spot[k].offset;
    }
    return shm->their_given;
}

/* Do a direct copy, unless the other rank has claimed it. */
static void try_copy(ph_plan *plan, const ph_leg *leg, bool sending, uint64_t seen, int manner) {
    ph_link *link = leg->link;
    uint64_t *turn = turn_of(link, sending ? &link->shm.send : &link->shm.receive);
    const uintptr_t *theirs = reach(link);
    /* Packing makes two copies of one, so the receiver gets its chance first. */
    const bool able = theirs || (sending && manner & STEP_IN);
    jitter();
    if (able && counter_claim(turn, seen, turn_value(link, CLAIMED))) {
        jitter();
        if (!theirs) run_moves(plan, &leg->pack_spare, PH_REPLACE, is_odd(link));
        else if (sending) ph_run(&leg->send, plan->op, false, theirs, plan->base);
        else ph_run(&leg->receive, plan->op, false, plan->base, theirs);
        jitter();
        counter_publish(turn, turn_value(link, theirs ? DELIVERED : PACKED));
        ring(plan, link);
    }
    if (theirs && theirs != link->shm.their_own) unpin_windows();
}

/* Whether a direct copy is over. With `willing`, do it here unless the other rank has begun. */
INLINE bool settle(ph_plan *plan, const ph_leg *leg, bool sending, bool willing, int manner) {
    const ph_link *link = leg->link;
    const uint64_t *turn = turn_of(link, sending ? &link->shm.send : &link->shm.receive);
    uint64_t seen = counter_read(turn);
    if (willing && seen < turn_value(link, CLAIMED)) {
        try_copy(plan, leg, sending, seen, manner);
        seen = counter_read(turn);
    }
    if (!sending && seen == turn_value(link, PACKED))
        run_moves(plan, &leg->unpack_spare, plan->op, is_odd(link));
    return seen >= turn_value(link, DELIVERED);
}

static void advance_link(ph_plan *plan, const ph_leg *leg, int manner) {
    ph_link *link = leg->link;
    if (link->todo & MEET && counter_read(&link->shm.theirs->started) < link->epoch) return;
    link->todo &= ~MEET;
    if (link->todo & SEND && settle(plan, leg, true, true, manner)) link->todo &= ~SEND;
    if (link->todo & UNPACK) {
        if (link->sized) {
            const char *staged = resolve(link->shm.inbox, is_odd(link), plan->base);
            copy_long(part_at(plan, leg, leg->inbox), staged, size_in(staged));
        }
        unpack(plan, leg);
    }
    const bool willing = manner & STEP_IN || plan->arrays_are == PRIVATE;
    if (link->todo & RECEIVE && settle(plan, leg, false, willing, manner)) link->todo &= ~RECEIVE;
}

const link_kind SHM_LINK = {open_link, advance_link};
