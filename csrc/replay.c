/* Replays a compiled plan, round by round, on the arrays that come with the call.
 *
 * A round packs, opens its links, does its local copies while the data travels, and then advances
 * the links until all have finished. Any thread that waits advances all plans in flight, so each
 * has a lock. An exchange that ends within one call is never listed among them.
 */
#include "links.h"
#include "mpi_calls.h"

static const link_kind *const KINDS[] = {
    [PH_SHM] = &SHM_LINK, [PH_P2P] = &P2P_LINK, [PH_RMA] = &RMA_LINK};

#define FOR_LEGS(leg, round) \
    for (const ph_leg *leg = (round)->leg; leg < (round)->leg + (round)->legs; leg++)

INLINE const ph_round *current_round(const ph_plan *plan) {
    return &plan->program->round[plan->round];
}

/* Links that have moves in common start together, so any of them tells the half to use. */
INLINE bool round_is_odd(const ph_round *round) { return round->legs && is_odd(round->leg->link); }

INLINE void run_steps(const ph_plan *plan, const ph_step *step, int count) {
    for (int k = 0; k < count; k++) step[k].run(step[k].data, (char *const *)plan->base + 1);
}

void ph_copy_step(const void *moves, char *const *arrays) {
    const uintptr_t *bases = (const uintptr_t *)arrays - 1;
    ph_run(moves, PH_REPLACE, false, bases, bases);
}

INLINE bool is_due(const ph_link *link) { return link->todo & (UNPACK | RECEIVE); }

INLINE bool takes_part(const ph_plan *plan, const ph_leg *leg) {
    return !leg->link->sized || bytes_to_send(plan, leg, leg->outbox);
}

static void open_round(ph_plan *plan) {
    const ph_round *round = current_round(plan);
    jitter();
    run_steps(plan, round->before, round->befores);
    FOR_LEGS(leg, round) leg->link->epoch += takes_part(plan, leg);
    run_moves(plan, &round->pack, PH_REPLACE, round_is_odd(round));
    FOR_LEGS(leg, round)
        if (takes_part(plan, leg)) KINDS[leg->link->path]->open(plan, leg);
    plan->local_done = false;
}

/* Do all that can be done now, and say whether there was anything. */
static bool advance(ph_plan *plan, int manner) {
    bool moved = false;
    while (plan->state == PH_UNDER_WAY) {
        const ph_round *round = current_round(plan);
        if (!plan->local_done) {
            run_moves(plan, &round->local, plan->op, round_is_odd(round));
            plan->local_done = moved = true;
        }
        int left = 0;
        FOR_LEGS(leg, round) {
            ph_link *link = leg->link;
            const int before = link->todo;
            if (!before) continue;
            const bool was_due = is_due(link);
            KINDS[link->path]->advance(plan, leg, manner);
            plan->arrivals += was_due && !is_due(link);
            moved |= link->todo != before;
            left |= link->todo;
        }
        if (left) break;
        run_moves(plan, &round->ordered, plan->op, round_is_odd(round));
        run_steps(plan, round->after, round->afters);
        plan->arrivals++;
        if (plan->round + 1 == plan->program->rounds) {
            plan->state = PH_COMPLETE;
            plan->finished++;
        } else {
            plan->round++;
            open_round(plan);
        }
    }
    return moved;
}

static bool advance_timed(ph_plan *plan, int manner) {
    if (plan->state != PH_UNDER_WAY) return false;
    const int64_t before = ph_now();
    const bool moved = advance(plan, manner);
    if (moved) plan->copy_ns += ph_now() - before;
    return moved;
}

static bool advance_listed(ph_operation *operation, int manner) {
    ph_plan *plan = (ph_plan *)operation;
    return !(plan->uses_mpi && manner & NO_MPI) && advance_timed(plan, manner);
}

/* A single round on the plan's own arrays lets each neighbour finish without this rank. */
static void leave_in_flight(ph_plan *plan) {
    ph_operation *operation = &plan->operation;
    if (operation->listed || plan->state != PH_UNDER_WAY) return;
    operation->advance = advance_listed;
    operation->needs_help =
        plan->program->rounds > 1 || plan->may_need_help || plan->arrays_are == SHARED;
    operation->attended = true;
    enlist(operation);
}

/* Work out how the node's neighbours can reach the arrays of this call. */
static bool show_arrays(ph_plan *plan, const ph_program *program) {
    if (program->own_strides &&
        !memcmp(plan->given, plan->own, (size_t)(plan->arrays + 1) * sizeof *plan->own))
        return true;
    for (const ph_round *round = program->round; round < program->round + program->rounds; round++)
        FOR_LEGS(leg, round)
            if (leg->link->path == PH_SHM && !shm_commit(leg->link)) return false;
    plan->arrays_are = program->own_strides ? SHARED : PRIVATE;
    for (int64_t k = 0; k < plan->arrays && plan->arrays_are == SHARED; k++) {
        plan->spot[k] = (ph_spot){0};
        if (program->copied_directly[k] && !locate_in_windows(plan->given[k + 1], &plan->spot[k]))
            plan->arrays_are = PRIVATE;
    }
    return true;
}

INLINE int refusal(const ph_plan *plan, bool wants_rest) {
    if (plan->state == PH_SHUT) return PH_CLOSED;
    if (wants_rest != (plan->state == PH_RESTING)) return wants_rest ? PH_IN_FLIGHT : PH_NOT_BEGUN;
    if (!plan->uses_mpi) return PH_DONE;
    return plan->operation.mpi_error ? PH_FAILED : may_call_mpi() ? PH_DONE : PH_FORBIDDEN;
}

static int start(const ph_call *call) {
    ph_plan *plan = call->program->plan;
    const int refused = refusal(plan, true);
    if (refused) return refused;
    ph_patience *patience = &plan->patience;
    ph_begin_wait(plan->operation.site, patience, plan->timeout_ns);
    plan->base = plan->own;
    plan->arrays_are = OWN;
    if (call->arrays) {
        for (int64_t k = 0; k < plan->arrays; k++) plan->given[k + 1] = (uintptr_t)call->arrays[k];
        plan->base = plan->given;
        if (call->program->direct && !show_arrays(plan, call->program)) return PH_NO_ROOM;
    }
    plan->state = PH_UNDER_WAY;
    plan->program = call->program;
    plan->op = call->op;
    plan->round = 0;
    plan->starts++;
    plan->awaited_arrivals = -1;
    plan->ended_unasked = false;
    open_round(plan);
    advance(plan, STARTING);
    patience->active = patience->now = ph_now();
    plan->copy_ns += patience->now - patience->began;
    patience->began = patience->now;
    return plan->operation.mpi_error ? PH_FAILED : PH_DONE;
}

INLINE int unlocked(ph_plan *plan, int status) {
    unlock(&plan->operation.lock);
    return status;
}

int ph_start(const ph_call *call) {
    ph_plan *plan = call->program->plan;
    lock(&plan->operation.lock);
    const int status = start(call);
    if (status == PH_DONE) leave_in_flight(plan);
    return unlocked(plan, status);
}

static int end(ph_plan *plan) {
    plan->state = PH_RESTING;
    if (plan->operation.listed) delist(&plan->operation);
    return PH_DONE;
}

static int look(void *subject, int manner) {
    ph_plan *plan = subject;
    lock(&plan->operation.lock);
    plan->operation.attended = true;
    int found = advance(plan, manner) ? MOVED : NOTHING;
    if (plan->operation.mpi_error) found = PH_FAILED;
    else if (plan->state == PH_SHUT) found = PH_CLOSED;
    else if (plan->awaited_arrivals < 0) found = plan->state == PH_COMPLETE ? end(plan) : found;
    else if (plan->arrivals > plan->awaited_arrivals || plan->state == PH_COMPLETE)
        found = PH_ARRIVED;
    return unlocked(plan, found);
}

static bool never_finishes(const ph_plan *plan, const ph_note *note) {
    for (int64_t k = NOTE_PLANS; k + 1 < note->count; k += 2)
        if (note->word[k] == plan->serial) return note->word[k + 1] <= plan->finished;
    return true;
}

/* The first to leave is the cause; others may have followed it. */
int ph_deserter(ph_plan *plan) {
    lock(&plan->operation.lock);
    for (const ph_note *note = next_note(&plan->operation.site->notes);
         note && plan->state == PH_UNDER_WAY; note = next_note(&note->next))
        FOR_LEGS(leg, current_round(plan))
            if (leg->link->todo && leg->link->rank == note->word[NOTE_RANK] &&
                never_finishes(plan, note))
                return unlocked(plan, leg->link->rank);
    return unlocked(plan, -1);
}

static int deserter(void *plan) { return ph_deserter(plan); }

int ph_resume(ph_plan *plan) {
    ph_patience *patience = &plan->patience;
    const awaited what = {&plan->operation, plan, look, deserter, plan->bell,
                          .always_rung = !plan->uses_mpi, .polls = plan->operation.polls,
                          .slice_ns = SLICE_NS};
    const int64_t began = patience->now;
    patience->worked_ns = 0;
    const int status = await(&what, patience);
    lock(&plan->operation.lock);
    plan->copy_ns += patience->worked_ns;
    plan->wait_ns += patience->now - began - patience->worked_ns;
    leave_in_flight(plan);
    return unlocked(plan, status);
}

int ph_exchange(const ph_call *call) {
    ph_plan *plan = call->program->plan;
    lock(&plan->operation.lock);
    int status = start(call);
    if (status) return unlocked(plan, status);
    status = unlocked(plan, plan->state == PH_COMPLETE ? end(plan) : PH_RUNNING);
    if (status) status = ph_resume(plan);
    advance_others(&plan->operation);
    return status;
}

int ph_wait(ph_plan *plan, int64_t limit_ns, int64_t seen) {
    advance_others(&plan->operation);
    lock(&plan->operation.lock);
    if (plan->state == PH_RESTING && plan->ended_unasked && seen < 0) {
        plan->ended_unasked = false;
        return unlocked(plan, PH_DONE);
    }
    const int refused = refusal(plan, false);
    if (refused) return unlocked(plan, refused);
    if (plan->state == PH_COMPLETE) return unlocked(plan, seen < 0 ? end(plan) : PH_ARRIVED);
    plan->awaited_arrivals = seen;
    ph_begin_wait(plan->operation.site, &plan->patience, limit_ns);
    unlock(&plan->operation.lock);
    return ph_resume(plan);
}

int ph_advance(ph_plan *plan) {
    lock(&plan->operation.lock);
    const int refused = refusal(plan, false);
    if (refused) return unlocked(plan, refused);
    plan->operation.attended = true;
    advance_timed(plan, STEP_IN);
    return unlocked(plan, plan->state == PH_COMPLETE ? PH_DONE : PH_RUNNING);
}

int ph_test(ph_plan *plan) {
    advance_others(&plan->operation);
    int status = ph_advance(plan);
    if (status != PH_RUNNING) return status;
    ph_poll(plan->operation.site);
    const bool deserted = ph_deserter(plan) >= 0;
    status = ph_advance(plan);
    plan->patience.deserter = deserted ? ph_deserter(plan) : -1;
    return plan->patience.deserter >= 0 ? PH_LEFT : status;
}

bool ph_has_arrived(ph_plan *plan, int round, const ph_link *link) {
    lock(&plan->operation.lock);
    return unlocked(plan, plan->state == PH_COMPLETE || plan->round > round ||
                              (plan->round == round && !(link && is_due(link))));
}

void ph_close(ph_plan *plan) {
    lock(&plan->operation.lock);
    plan->state = PH_SHUT;
    delist(&plan->operation);
    unlock(&plan->operation.lock);
}

void ph_explain(ph_plan *plan, int status, char *text, int64_t size) {
    phrase message = {text, size};
    lock(&plan->operation.lock);
    if (say_status(&message, status, plan->name, &plan->operation, &plan->patience)) {
        const char *joint = "";
        say(&message, "in exchange %lld of a %s, rank %d waits for ", (long long)plan->finished + 1,
            plan->name, plan->operation.site->rank);
        if (plan->state == PH_UNDER_WAY)
            FOR_LEGS(leg, current_round(plan))
                if (leg->link->todo) {
                    const char *about = leg->link->description;
                    say(&message, "%srank %d%s", joint, leg->link->rank, about ? about : "");
                    joint = "; and for ";
                }
    }
    unlock(&plan->operation.lock);
}
