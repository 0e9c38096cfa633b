/* The functions of pgashalo.h, and the table behind its handles.
 *
 * A handle is a place in the table, and the number of times that the place has been given out. So
 * one that has been revoked stays false.
 */
#include <stdio.h>
#include <stdlib.h>

#include "../pgashalo/interop/include/pgashalo.h"
#include "progress.h"

_Static_assert((int)PGASHALO_SUM == PH_SUM && (int)PGASHALO_MIN == PH_MIN &&
                   (int)PGASHALO_MAX == PH_MAX && (int)PGASHALO_PROD == PH_PROD,
               "the header's reductions are the core's");

typedef struct {
    int64_t handle; /* negated while the place is free */
    int64_t next_free;
    ph_call call;
    const ph_program *reverse;
    int ops;
    ph_segment *segment; /* null for a plan */
} entry;

/* The table grows by pages, which never move, so that a look-up needs no lock. */
enum { PLACE_BITS = 24, PAGE = 1 << 10, PAGES = (1 << PLACE_BITS) / PAGE };
static const int64_t NEXT_USE = 1 << PLACE_BITS;

static entry *pages[PAGES];
static int64_t places, first_free = -1;
static int32_t table_lock;
static _Thread_local char message[1024];

INLINE entry *entry_at(int64_t place) {
    entry *page = __atomic_load_n(&pages[place / PAGE], __ATOMIC_ACQUIRE);
    return page ? &page[place % PAGE] : NULL;
}

static entry *vacancy(void) {
    if (first_free >= 0) {
        entry *reused = entry_at(first_free);
        first_free = reused->next_free;
        return reused;
    }
    if (places == NEXT_USE) return NULL;
    if (!pages[places / PAGE])
        __atomic_store_n(&pages[places / PAGE], calloc(PAGE, sizeof(entry)), __ATOMIC_RELEASE);
    entry *fresh = entry_at(places);
    if (fresh) POKE(fresh->handle, -places++);
    return fresh;
}

static int64_t enter(ph_call call, const ph_program *reverse, int ops, ph_segment *segment) {
    lock(&table_lock);
    entry *place = vacancy();
    const int64_t handle = place ? NEXT_USE - place->handle : 0;
    if (place) {
        place->call = call;
        place->reverse = reverse;
        place->ops = ops;
        place->segment = segment;
        __atomic_store_n(&place->handle, handle, __ATOMIC_RELEASE);
    }
    unlock(&table_lock);
    return handle;
}

int64_t ph_plan_handle(const ph_call *call, const ph_program *reverse, int ops) {
    return enter(*call, reverse, ops, NULL);
}

int64_t ph_segment_handle(ph_segment *segment) { return enter((ph_call){0}, NULL, 0, segment); }

static entry *look_up(int64_t handle) {
    entry *found = handle > 0 ? entry_at(handle % NEXT_USE) : NULL;
    return found && __atomic_load_n(&found->handle, __ATOMIC_ACQUIRE) == handle ? found : NULL;
}

void ph_revoke(int64_t handle) {
    lock(&table_lock);
    entry *found = look_up(handle);
    if (found) {
        POKE(found->handle, -handle);
        found->next_free = first_free;
        first_free = handle % NEXT_USE;
    }
    unlock(&table_lock);
}

const char *pgashalo_error(void) { return message; }

static int refuse(const char *why) {
    snprintf(message, sizeof message, "%s", why);
    return PGASHALO_BAD_CALL;
}

static const entry *find(int64_t handle, bool segment) {
    const entry *found = look_up(handle);
    if (found && !found->segment == !segment) return found;
    snprintf(message, sizeof message, "%lld is not the handle of an open %s", (long long)handle,
             segment ? "Segment" : "Halo or plan");
    return NULL;
}

static int code_of(int status) {
    switch (status) {
    case PH_TIMED_OUT: return PGASHALO_TIMEOUT;
    case PH_LEFT: return PGASHALO_RANK_LEFT;
    case PH_CLOSED: return PGASHALO_BAD_HANDLE;
    case PH_FAILED:
    case PH_NO_ROOM: return PGASHALO_FAILED;
    default: return PGASHALO_BAD_CALL;
    }
}

/* ---- Plans ---- */

static int conclude(ph_plan *plan, int status) {
    for (; status != PH_DONE; status = ph_resume(plan)) {
        if (status == PH_RUNNING) continue;
        ph_explain(plan, status, message, sizeof message);
        if (status != PH_STALLED) return code_of(status);
        fprintf(stderr, "%s\n", message);
    }
    return PGASHALO_SUCCESS;
}

enum { FORWARD = -1 }; /* in place of a reduction */

static int launch(int64_t handle, int op, void *const *arrays, int (*how)(const ph_call *)) {
    const entry *found = find(handle, false);
    if (!found) return PGASHALO_BAD_HANDLE;
    ph_call call = found->call;
    ph_plan *plan = call.program->plan;
    if (op != FORWARD) {
        if (!found->reverse) return refuse("this plan cannot accumulate");
        if (op > PH_PROD) return refuse("op must be replace, sum, min, max or prod");
        if (!(found->ops >> op & 1)) return refuse("that op is not defined for these arrays");
        call.program = found->reverse;
        call.op = op;
    }
    for (int64_t k = 0; arrays && k < plan->arrays; k++)
        if (!arrays[k] && call.program->form[k].elements) return refuse("an array is NULL");
    for (int64_t k = 0; arrays && op != FORWARD && k < plan->arrays; k++)
        for (int64_t earlier = 0; earlier < k && call.program->form[k].elements; earlier++)
            if (arrays[earlier] == arrays[k] && call.program->form[earlier].elements)
                return refuse("two of the arrays begin at the same element: pass each array once");
    if (arrays) call.arrays = arrays;
    if (!call.arrays && !call.program->own_strides) return refuse("this handle needs its arrays");
    return conclude(plan, how(&call));
}

int pgashalo_exchange(int64_t handle, void *const *arrays) {
    return launch(handle, FORWARD, arrays, ph_exchange);
}

int pgashalo_start(int64_t handle, void *const *arrays) {
    return launch(handle, FORWARD, arrays, ph_start);
}

int pgashalo_accumulate(int64_t handle, int op, void *const *arrays) {
    return launch(handle, op < 0 ? PH_PROD + 1 : op, arrays, ph_exchange);
}

int pgashalo_start_accumulate(int64_t handle, int op, void *const *arrays) {
    return launch(handle, op < 0 ? PH_PROD + 1 : op, arrays, ph_start);
}

int pgashalo_test(int64_t handle, int *done) {
    const entry *found = find(handle, false);
    if (!found) return PGASHALO_BAD_HANDLE;
    if (!done) return refuse("the pointer for the result is NULL");
    ph_plan *plan = found->call.program->plan;
    const int status = ph_test(plan);
    *done = status == PH_DONE;
    return status == PH_RUNNING ? PGASHALO_SUCCESS : conclude(plan, status);
}

int pgashalo_wait(int64_t handle) {
    const entry *found = find(handle, false);
    if (!found) return PGASHALO_BAD_HANDLE;
    ph_plan *plan = found->call.program->plan;
    return conclude(plan, ph_wait(plan, plan->timeout_ns, -1));
}

int pgashalo_wait_for(int64_t handle, double seconds) {
    const double longest_ns = 0x1p61;
    const entry *found = find(handle, false);
    if (!found) return PGASHALO_BAD_HANDLE;
    if (!(seconds >= 0)) return refuse("timeout must be a number of seconds, from 0 up");
    ph_plan *plan = found->call.program->plan;
    const double ns = 1e9 * seconds;
    return conclude(plan, ph_wait(plan, (int64_t)(ns < longest_ns ? ns : longest_ns), -1));
}

/* ---- Segments ---- */

static int fail(const ph_wish *wish, int status) {
    ph_explain_wish(wish, status, message, sizeof message);
    return code_of(status);
}

static int fulfil(ph_wish *wish) {
    ph_begin_wait(wish->segment->operation.site, &wish->patience, wish->segment->timeout_ns);
    for (int status; (status = ph_await(wish)) != PH_DONE;) {
        if (status == PH_RUNNING) continue;
        const int code = fail(wish, status);
        if (status != PH_STALLED) return code;
        fprintf(stderr, "%s\n", message);
    }
    return PGASHALO_SUCCESS;
}

static int post(int64_t handle, int rank, ph_piece piece, bool reading, int64_t slot,
                uint32_t value, int queue) {
    const entry *found = find(handle, true);
    if (!found) return PGASHALO_BAD_HANDLE;
    if (piece.bytes && !piece.local) return refuse("the local side of a transfer is NULL");
    ph_wish wish = {.segment = found->segment, .kind = PH_ROOM};
    int status, code;
    while ((status = ph_post(found->segment, rank, &piece, 1, reading, slot, value, queue)) == PH_FULL)
        if ((code = fulfil(&wish))) return code;
    wish.kind = PH_ALL_SENT;
    if (status == PH_UNSENT) fulfil(&wish); /* it is posted all the same, and a wait will tell */
    if (status == PH_UNFIT)
        return refuse("the rank, the range of bytes, the slot or the queue is not in this Segment");
    return status == PH_DONE || status == PH_HELD || status == PH_UNSENT ? PGASHALO_SUCCESS
                                                                         : fail(&wish, status);
}

int pgashalo_write(int64_t handle, int rank, int64_t offset, const void *source, int64_t bytes,
                   int queue) {
    return post(handle, rank, (ph_piece){offset, (char *)source, bytes}, false, 0, 0, queue);
}

int pgashalo_write_notify(int64_t handle, int rank, int64_t offset, const void *source,
                          int64_t bytes, int64_t slot, uint32_t value, int queue) {
    if (!value) return refuse("a notification's value must not be zero");
    return post(handle, rank, (ph_piece){offset, (char *)source, bytes}, false, slot, value, queue);
}

int pgashalo_notify(int64_t handle, int rank, int64_t slot, uint32_t value, int queue) {
    return pgashalo_write_notify(handle, rank, 0, "", 0, slot, value, queue);
}

int pgashalo_read(int64_t handle, int rank, int64_t offset, void *target, int64_t bytes, int queue) {
    return post(handle, rank, (ph_piece){offset, target, bytes}, true, 0, 0, queue);
}

int pgashalo_waitsome(int64_t handle, int64_t first, int64_t count, int64_t *slot) {
    const entry *found = find(handle, true);
    if (!found) return PGASHALO_BAD_HANDLE;
    if (!slot) return refuse("the pointer for the result is NULL");
    ph_wish wish = {found->segment, PH_A_SLOT, first, count, .source = -1, .found = -1};
    const int code = fulfil(&wish);
    *slot = wish.found;
    return code;
}

int pgashalo_reset(int64_t handle, int64_t slot, uint32_t *value) {
    const entry *found = find(handle, true);
    if (!found) return PGASHALO_BAD_HANDLE;
    const int64_t held = ph_reset(found->segment, slot);
    if (held < 0) return refuse("this Segment has no such slot, or this thread may not call MPI");
    if (value) *value = (uint32_t)held;
    return PGASHALO_SUCCESS;
}

int pgashalo_wait_queue(int64_t handle, int queue) {
    const entry *found = find(handle, true);
    if (!found) return PGASHALO_BAD_HANDLE;
    if (queue < 0) return refuse("a queue is a number from 0 up");
    if (ph_wait_queue(found->segment, queue, false)) return PGASHALO_SUCCESS;
    return fulfil(&(ph_wish){found->segment, PH_AN_EMPTY_QUEUE, .queue = queue});
}
