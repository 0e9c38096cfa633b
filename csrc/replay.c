/* Replays a compiled plan. tests/models/ holds the protocols for the Spin model checker.
 *
 * On every link, each rank publishes the number n of the exchange that it has started, and needs
 * to see the other's n to finish. So neither gets more than one exchange ahead.
 *
 * Staged data is packed into one half of the link's buffer before n is published, and unpacked
 * from the other. The halves then swap roles, so a rank packs into what it has just unpacked. That
 * is free, since the other rank is done with it; and it is still in this rank's cache, so each
 * line crosses between the cores once in an exchange, not twice.
 *
 * Direct data is copied from array to array once both have started, by whoever claims it. The
 * sender is meant to, since it has the source in its cache; the receiver steps in if the sender
 * is elsewhere. Either way, a rank can finish without further help from the other.
 */
#include <sched.h>
#include <stddef.h>

#include "core.h"

enum todo { MEET = 1, SEND = 2, UNPACK = 4, RECEIVE = 8 };

enum {
    STEP_IN_NS = 3000, /* how long a receiver leaves a direct copy to the sender */
    SPIN_NS = 50000,   /* how long a wait stays in C before Python looks after MPI and signals */
    NAP_NS = 1000000,  /* the same on a crowded node, where the wait sleeps */
    YIELDS = 3,        /* before that sleep: passing the core on costs less than being woken */
};

/* Any thread that waits advances all plans, so each has a lock. */
INLINE bool try_lock(ph_plan *plan) {
    return !__atomic_exchange_n(&plan->lock, 1, __ATOMIC_ACQUIRE);
}

INLINE void lock(ph_plan *plan) {
    while (!try_lock(plan)) cpu_relax();
}

INLINE int unlock(ph_plan *plan) {
    int status = plan->status;
    __atomic_store_n(&plan->lock, 0, __ATOMIC_RELEASE);
    return status;
}

/* A simulated latency. The two words after a counter of starts hold the times from which the last
 * even and the last odd start may be seen; the ranks of a node share the clock. */
INLINE void hold_back(const ph_plan *plan, uint64_t *started, uint64_t epoch) {
    if (__builtin_expect(plan->latency_ns != 0, 0))
        started[1 + epoch % 2] = (uint64_t)(ph_now() + plan->latency_ns);
}

INLINE bool held_back(const ph_plan *plan, const ph_link *link, uint64_t epoch) {
    return __builtin_expect(plan->latency_ns != 0, 0) && link->mine &&
           (uint64_t)ph_now() < link->theirs[1 + epoch % 2];
}

static void open_round(ph_plan *plan) {
    const uint64_t epoch = plan->route->epoch;
    ph_round *round = &plan->route->round[plan->round];
    jitter();
    ph_run(&round->pack, PH_REPLACE, epoch & 1);
    for (ph_link *link = round->link; link < round->link + round->links; link++) {
        link->todo = MEET | UNPACK | (link->out.turn ? SEND : 0) | (link->in.turn ? RECEIVE : 0);
        if (link->mine) {
            jitter();
            hold_back(plan, link->mine, epoch);
            counter_publish(link->mine, epoch);
            bell_ring(link->bell, plan->crowded);
        }
    }
    plan->local_done = false;
}

/* Whether a direct copy is over. With `willing`, do it here unless the other rank has begun. */
static bool settle(const ph_plan *plan, const ph_link *link, const ph_direct *copy, bool willing) {
    const uint64_t done = 2 * plan->route->epoch, turn = counter_read(copy->turn);
    if (turn >= done) return true;
    jitter();
    if (!willing || turn != done - 2 || !counter_claim(copy->turn, turn, done - 1)) return false;
    jitter();
    ph_run(&copy->moves, plan->op, false);
    jitter();
    counter_publish(copy->turn, done);
    bell_ring(link->bell, plan->crowded);
    return true;
}

static void advance_link(const ph_plan *plan, ph_link *link, bool step_in) {
    const uint64_t epoch = plan->route->epoch;
    if (link->todo & MEET && (counter_read(link->theirs) < epoch || held_back(plan, link, epoch)))
        return;
    link->todo &= ~MEET;
    if (link->todo & SEND && settle(plan, link, &link->out, true)) link->todo &= ~SEND;
    if (link->todo & UNPACK) {
        jitter();
        ph_run(&link->unpack, plan->op, epoch & 1);
        link->todo &= ~UNPACK;
    }
    if (link->todo & RECEIVE && settle(plan, link, &link->in, step_in)) link->todo &= ~RECEIVE;
}

/* Do all that can be done now, and say whether there was anything. A round that uses MPI is left
 * as soon as it is packed, so that Python can send it off before the local copies. */
static bool advance(ph_plan *plan, bool step_in) {
    bool moved = false;
    while (plan->status == PH_RUNNING) {
        ph_route *route = plan->route;
        ph_round *round = &route->round[plan->round];
        if (!plan->local_done) {
            ph_run(&round->local, plan->op, route->epoch & 1);
            plan->local_done = moved = true;
        }
        int left = 0;
        for (ph_link *link = round->link; link < round->link + round->links; link++) {
            const int before = link->todo;
            if (before) advance_link(plan, link, step_in);
            moved |= link->todo != before;
            left |= link->todo;
        }
        if (left) break;
        ph_run(&round->ordered, plan->op, route->epoch & 1);
        if (plan->round + 1 == route->rounds) {
            plan->status = PH_COMPLETE;
            plan->finished++;
            break;
        }
        plan->round++;
        open_round(plan);
        if (round[1].uses_mpi) break;
    }
    return moved;
}

/* Charge the time since `*clock` to `*account`. */
INLINE void charge(int64_t *account, int64_t *clock) {
    const int64_t now = ph_now();
    *account += now - *clock;
    *clock = now;
}

static bool start(ph_route *route, int64_t *clock) {
    ph_plan *plan = route->plan;
    if (plan->status != PH_IDLE) return false;
    plan->status = PH_RUNNING;
    plan->route = route;
    plan->op = route->op;
    plan->round = 0;
    route->epoch++;
    open_round(plan);
    if (!route->round->uses_mpi) advance(plan, false);
    charge(&plan->copy_ns, clock);
    return true;
}

static void linger(ph_plan *plan, int64_t ns, bool asleep, int64_t *clock) {
    int64_t idle_since = *clock;
    while (plan->status == PH_RUNNING) {
        const int64_t idle = *clock - idle_since;
        if (asleep) bell_arm(plan->bell, true);
        if (advance(plan, asleep || idle >= STEP_IN_NS)) {
            charge(&plan->copy_ns, clock);
            idle_since = *clock;
        } else if (idle >= ns) {
            break;
        } else {
            if (asleep) ph_nap(plan->bell, ns - idle);
            else cpu_relax();
            charge(&plan->wait_ns, clock);
        }
    }
    if (asleep) bell_arm(plan->bell, false);
}

static void give_way(ph_plan *plan, int64_t *clock) {
    for (int k = 0; k <= YIELDS && plan->status == PH_RUNNING; k++) {
        if (k) sched_yield();
        charge(&plan->wait_ns, clock);
        if (advance(plan, true)) charge(&plan->copy_ns, clock);
    }
}

static void finish(ph_plan *plan, int64_t *clock) {
    if (plan->status == PH_RUNNING && !plan->route->round[plan->round].uses_mpi) {
        if (plan->crowded) give_way(plan, clock);
        linger(plan, plan->crowded ? NAP_NS : SPIN_NS, plan->crowded, clock);
    }
    if (plan->status == PH_COMPLETE) plan->status = PH_IDLE;
}

INLINE int refuse(ph_plan *plan) {
    unlock(plan);
    return PH_REFUSED;
}

int ph_start(ph_route *route) {
    int64_t clock = ph_now();
    lock(route->plan);
    return start(route, &clock) ? unlock(route->plan) : refuse(route->plan);
}

int ph_advance(ph_plan *plan) {
    if (!try_lock(plan)) return PH_RUNNING; /* another thread is at it */
    int64_t clock = ph_now();
    if (advance(plan, true)) charge(&plan->copy_ns, &clock);
    return unlock(plan);
}

int ph_linger(ph_plan *plan, int64_t ns, bool asleep) {
    int64_t clock = ph_now();
    lock(plan);
    linger(plan, ns, asleep, &clock);
    return unlock(plan);
}

int ph_finish(ph_plan *plan) {
    int64_t clock = ph_now();
    lock(plan);
    if (plan->status != PH_RUNNING && plan->status != PH_COMPLETE) return refuse(plan);
    finish(plan, &clock);
    return unlock(plan);
}

int ph_exchange(ph_route *route) {
    int64_t clock = ph_now();
    lock(route->plan);
    if (!start(route, &clock)) return refuse(route->plan);
    finish(route->plan, &clock);
    return unlock(route->plan);
}
