/* Exchanges that say which one they are, for programs that a library derives from the user's.
 *
 * Differentiation adds exchanges, drops them and reorders them, and may do so differently on each
 * rank. So each exchange sends a stamp beside its data, and fails unless every neighbour's is the
 * same. Ranks that are in exchanges of different plans or kinds get no data from each other at all.
 * They wait, and Python then compares their recent stamps.
 *
 * Compiled programs outlive their plans, so they name one by a key, which is never given out again.
 */
#include <stdio.h>
#include <string.h>

#include "core.h"

enum { PATIENT_NS = 250000000, RETIRING_NAP_NS = 100000 };

static ph_stamped *enrolled;
static int32_t list_lock;
static _Thread_local char message[2048];

void ph_enrol(ph_stamped *plan) {
    lock(&list_lock);
    plan->next = enrolled;
    enrolled = plan;
    unlock(&list_lock);
}

void ph_retire(ph_stamped *plan) {
    lock(&list_lock);
    ph_stamped **link = &enrolled;
    while (*link && *link != plan) link = &(*link)->next;
    if (*link) *link = plan->next;
    unlock(&list_lock);
    ph_close(plan->program[PH_FORWARD]->plan);
    while (__atomic_load_n(&plan->users, __ATOMIC_ACQUIRE)) ph_nap(NULL, RETIRING_NAP_NS);
}

static ph_stamped *borrow(int64_t key) {
    lock(&list_lock);
    ph_stamped *plan = enrolled;
    while (plan && plan->key != key) plan = plan->next;
    if (plan) __atomic_fetch_add(&plan->users, 1, __ATOMIC_RELAXED);
    unlock(&list_lock);
    return plan;
}

/* The arrays are not ours for any longer than the call, so a failure leaves nothing in flight. */
static const char *attend(ph_stamped *plan, int status, int64_t neighbour) {
    const char *why = plan->attend(plan->self, status, neighbour);
    if (!why) return NULL;
    snprintf(message, sizeof message, "%s", why);
    plan->sequence->failed = true;
    ph_close(plan->program[PH_FORWARD]->plan);
    return message;
}

static const char *exchange_once(ph_stamped *plan, int kind) {
    const ph_call call = {plan->program[kind], plan->arrays, kind == PH_ADJOINT ? PH_SUM : PH_REPLACE};
    ph_plan *replay = call.program->plan;
    /* The adjoint adds all that arrives, the stamps too. */
    memset(plan->stamp + 1, 0, (size_t)plan->neighbours * sizeof *plan->stamp);
    for (int status = ph_exchange(&call); status != PH_DONE; status = ph_resume(replay)) {
        const bool early = replay->patience.now - replay->patience.began < PATIENT_NS;
        if (!(status == PH_RUNNING && early) && attend(plan, status, -1)) return message;
    }
    for (int64_t k = 0; k < plan->neighbours; k++)
        if (plan->stamp[k + 1].number && memcmp(plan->stamp, &plan->stamp[k + 1], sizeof *plan->stamp))
            return attend(plan, PH_UNFIT, k);
    return NULL;
}

static const char *exchange_batch(ph_stamped *plan, int kind, int64_t batch, int32_t *ticket,
                                  void *const *data) {
    ph_sequence *sequence = plan->sequence;
    if (sequence->failed) return attend(plan, PH_CLOSED, -1);
    const int64_t number = ++sequence->calls;
    const ph_stamp stamp = {number, plan->halo, kind, batch, *ticket};
    *plan->stamp = sequence->recent[number % PH_RECENT_STAMPS] = stamp;
    *ticket = (int32_t)(number & INT32_MAX);
    for (int64_t member = 0; member < batch; member++) {
        for (int64_t k = 0; k < plan->program[kind]->plan->arrays; k++)
            plan->arrays[k] = (char *)data[k] + member * plan->bytes[k];
        if (exchange_once(plan, kind)) return message;
    }
    return NULL;
}

const char *ph_exchange_stamped(int64_t key, int kind, int64_t batch, int32_t *ticket,
                                int64_t arrays, void *const *data, const int64_t *bytes) {
    ph_stamped *plan = borrow(key);
    if (!plan) return "this Halo is closed, or this function was compiled before an exchange failed";
    bool fits = kind >= 0 && kind < PH_KINDS && arrays == plan->program[kind]->plan->arrays;
    for (int64_t k = 0; fits && k < arrays; k++) fits = bytes[k] == batch * plan->bytes[k];
    const char *failure;
    if (!fits) {
        failure = "these arrays do not fit this Halo: the function was compiled for another";
    } else if (!try_lock(&plan->sequence->lock)) {
        failure = "two threads exchange at once, so the ranks cannot agree on the order: give each "
                  "thread a communicator of its own";
    } else {
        failure = exchange_batch(plan, kind, batch, ticket, data);
        unlock(&plan->sequence->lock);
    }
    __atomic_fetch_sub(&plan->users, 1, __ATOMIC_RELEASE);
    return failure;
}
