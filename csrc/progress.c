/* The list of the operations in flight, which every wait advances, and the helper thread.
 *
 * The helper looks after what a program has left in flight while it computes or sits in MPI: the
 * later rounds of a plan, and a segment's posts and arrivals. It sleeps between its rounds, and
 * ends once nothing has needed it for a while. It calls MPI only under MPI_THREAD_MULTIPLE.
 *
 * An operation's lock comes before the list's. Whoever walks the list only tries the former.
 */
#define _GNU_SOURCE
#include "progress.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "mpi_calls.h"

enum {
    TICK_NS = 1000000,
    IDLE_TICKS = 200,     /* before the helper ends; starting one for each exchange would be slow */
    FOLLOW_UP_NS = 50000, /* for how long it stays awake after something has moved */
};

static int32_t list_lock, listed, needy;
static ph_operation *first;
static bool helper_runs, needed_lately;
static uint32_t helper_bell;

int ph_in_flight(void) { return PEEK(listed); }

bool others_in_flight(const ph_operation *except) {
    return PEEK(listed) > (except && PEEK(except->listed));
}

static bool attend_to(ph_operation *operation, int manner) {
    if (!(manner & HELPING)) return operation->advance(operation, manner);
    const bool left_alone = !operation->attended;
    operation->attended = false;
    if (!operation->needs_help || !left_alone) return false;
    if (operation->polls && !(manner & NO_MPI)) ph_poll(operation->site);
    return operation->advance(operation, manner);
}

/* An operation stays in the list while its lock is held, so the walk can go on from it. */
static bool walk(const ph_operation *except, int manner) {
    bool moved = false;
    lock(&list_lock);
    for (ph_operation *operation = first, *next; operation; operation = next) {
        next = operation->next;
        if (operation == except || !try_lock(&operation->lock)) continue;
        unlock(&list_lock);
        moved |= attend_to(operation, manner);
        lock(&list_lock);
        next = operation->next;
        unlock(&operation->lock);
    }
    unlock(&list_lock);
    return moved;
}

void advance_others(const ph_operation *except) {
    if (others_in_flight(except)) walk(except, STEP_IN | (may_call_mpi() ? 0 : NO_MPI));
}

void ph_advance_all(void) { advance_others(NULL); }

static bool still_needed(int *idle_ticks) {
    lock(&list_lock);
    *idle_ticks = needy || needed_lately ? 0 : *idle_ticks + 1;
    needed_lately = false;
    const bool stays = helper_runs = *idle_ticks < IDLE_TICKS;
    unlock(&list_lock);
    return stays;
}

static void *help(void *unused) {
    const int manner = HELPING | STEP_IN | PATIENT | (threads_may_call_mpi_at_once() ? 0 : NO_MPI);
    bell_arm(&helper_bell, true);
    for (int idle_ticks = 0; still_needed(&idle_ticks);) {
        ph_nap(&helper_bell, TICK_NS);
        bell_arm(&helper_bell, true);
        for (int64_t until = 0; ; sched_yield()) {
            if (walk(NULL, manner)) until = ph_now() + FOLLOW_UP_NS;
            else if (!until || ph_now() > until) break;
        }
    }
    return unused;
}

void hurry_helper(void) {
    if (PEEK(helper_bell)) bell_wake(&helper_bell);
    sched_yield(); /* it may well need this core */
}

static void before_fork(void) { lock(&list_lock); }
static void in_parent(void) { unlock(&list_lock); }

static void in_child(void) {
    for (; first; first = first->next) first->lock = first->listed = 0;
    list_lock = listed = needy = helper_runs = 0;
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

/* Signals are the program's, so the helper begins with all of them blocked. */
static bool start_helper(void) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(&thread, NULL, help, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        pthread_setname_np(thread, "pgashalo");
        pthread_detach(thread);
    }
    return started;
}

bool enlist(ph_operation *operation) {
    if (operation->listed) return true;
    lock(&list_lock);
    operation->previous = NULL;
    operation->next = first;
    if (first) first->previous = operation;
    first = operation;
    POKE(operation->listed, true);
    POKE(listed, listed + 1);
    needy += operation->needs_help;
    needed_lately |= operation->needs_help;
    if (operation->needs_help && !helper_runs) helper_runs = start_helper();
    const bool served = helper_runs || !operation->needs_help;
    unlock(&list_lock);
    return served;
}

void delist(ph_operation *operation) {
    if (!operation->listed) return;
    lock(&list_lock);
    *(operation->previous ? &operation->previous->next : &first) = operation->next;
    if (operation->next) operation->next->previous = operation->previous;
    POKE(operation->listed, false);
    POKE(listed, listed - 1);
    needy -= operation->needs_help;
    unlock(&list_lock);
}
