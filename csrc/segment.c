/* A segment's calls: their checks, the copies to ranks that are mapped here, and the waits. */
#include "segment.h"

#include "mpi_calls.h"

/* A call first waits for this long with nothing set up, if that is little beside its time-out. */
enum { BRIEFLY_NS = 1000000, LONG_TIMEOUT_NS = 100 * BRIEFLY_NS };

INLINE int admission(const ph_segment *segment) {
    if (segment->closed) return PH_CLOSED;
    return !segment->lanes || may_call_mpi() ? PH_DONE : PH_FORBIDDEN;
}

INLINE bool is_slot(const ph_segment *segment, int64_t slot) {
    return slot >= 0 && slot < segment->slots;
}

static bool fits(const ph_segment *segment, int64_t rank, const ph_piece *piece, int64_t pieces) {
    if (rank < 0 || rank >= segment->operation.site->ranks) return false;
    for (int64_t k = 0; k < pieces; k++)
        if (piece[k].offset < 0 || piece[k].bytes < 0 ||
            piece[k].offset > segment->target[rank].size - piece[k].bytes)
            return false;
    return true;
}

int ph_post(ph_segment *segment, int64_t rank, const ph_piece *piece, int64_t pieces, bool reading,
            int64_t slot, int64_t value, int64_t queue) {
    int status = admission(segment);
    if (status) return status;
    if (!fits(segment, rank, piece, pieces) || !is_slot(segment, slot) || value < 0 ||
        value > UINT32_MAX || queue < 0)
        return PH_UNFIT;
    const ph_target *target = &segment->target[rank];
    if (!target->table) {
        lock(&segment->operation.lock);
        status = lanes_post(segment, target->holder, piece, pieces, reading, (uint32_t)slot,
                            (uint32_t)value, queue);
        if (segment->operation.mpi_error) status = PH_FAILED;
        unlock(&segment->operation.lock);
        return status;
    }
    for (int64_t k = 0; k < pieces; k++) {
        char *there = target->data + piece[k].offset;
        jitter();
        copy_long(reading ? piece[k].local : there, reading ? there : piece[k].local,
                  piece[k].bytes);
    }
    if (value)
        set_slot(reading ? own_target(segment)->table : target->table, slot, (uint32_t)value);
    return PH_DONE;
}

static bool has_slot(ph_wish *wish) {
    const ph_segment *segment = wish->segment;
    wish->found = find_slot(own_target(segment)->table, wish->first, wish->first + wish->count,
                            PEEK(segment->next_slot));
    return wish->found >= 0;
}

static int look(void *subject, int manner) {
    ph_wish *wish = subject;
    ph_segment *segment = wish->segment;
    if (!segment->lanes) return wish->kind != PH_A_SLOT || has_slot(wish) ? PH_DONE : NOTHING;
    lock(&segment->operation.lock);
    bool moved = false;
    if (wish->kind == PH_A_SLOT) {
        /* Each call of MPI may cost as much as a trip, so an answer should not wait for one. */
        moved = lanes_advance(&segment->operation, NO_MPI);
        manner &= ~ANXIOUS;
        if (moved && lanes_can_wait(segment)) manner |= NO_MPI;
    }
    int found = lanes_advance(&segment->operation, manner) || moved ? MOVED : NOTHING;
    const bool hurry = lanes_want_flush(segment);
    if (segment->operation.mpi_error) found = PH_FAILED;
    else if (wish->kind == PH_A_SLOT ? has_slot(wish) : lanes_obstacle(wish, 0) < 0)
        found = PH_DONE;
    unlock(&segment->operation.lock);
    if (hurry) hurry_helper();
    return found;
}

/* The awaited rank, if it has left, or the number of ranks if all others have. A rank that leaves
 * goes on serving transfers, and its own notifications arrive before its note. */
static int deserter(void *subject) {
    const ph_wish *wish = subject;
    ph_segment *segment = wish->segment;
    ph_site *site = segment->operation.site;
    if (wish->kind != PH_A_SLOT) return -1;
    lock(&segment->operation.lock);
    const bool reading = segment->lanes && lanes_are_reading(segment);
    unlock(&segment->operation.lock);
    int others = 0;
    for (const ph_note *note = next_note(&site->notes); note && !reading;
         note = next_note(&note->next)) {
        if (note->word[NOTE_RANK] == wish->source) return (int)wish->source;
        others += note->word[NOTE_RANK] != site->rank;
    }
    return wish->source < 0 && others && others == site->ranks - 1 ? site->ranks : -1;
}

static int await_wish(ph_wish *wish, int64_t slice_ns) {
    ph_segment *segment = wish->segment;
    const awaited what = {&segment->operation, wish, look, deserter,
                          wish->kind == PH_A_SLOT ? own_target(segment)->table : NULL,
                          .always_rung = !segment->lanes, .shared_bell = true,
                          .polls = segment->lanes, .slice_ns = slice_ns};
    return await(&what, &wish->patience);
}

int ph_await(ph_wish *wish) {
    const int refused = admission(wish->segment);
    if (refused) return refused;
    const int64_t slots = wish->segment->slots;
    if (wish->kind == PH_A_SLOT &&
        (wish->first < 0 || wish->count < 1 || wish->first > slots - wish->count))
        return PH_UNFIT;
    return await_wish(wish, SLICE_NS);
}

static bool comes_soon(ph_wish *wish) {
    ph_segment *segment = wish->segment;
    if (segment->timeout_ns >= 0 && segment->timeout_ns < LONG_TIMEOUT_NS) return false;
    ph_begin_wait(segment->operation.site, &wish->patience, segment->timeout_ns);
    wish->patience.warned = true;
    return await_wish(wish, BRIEFLY_NS) == PH_DONE;
}

int64_t ph_waitsome(ph_segment *segment, int64_t first, int64_t count) {
    enum { QUICK_LOOKS = 256 }; /* without so much as a look at the clock */
    if (admission(segment) || first < 0 || count < 1 || first > segment->slots - count) return -1;
    ph_wish wish = {segment, PH_A_SLOT, first, count, .source = -1};
    advance_others(&segment->operation);
    if (!segment->lanes && !segment->operation.site->crowded)
        for (int64_t looks = 0; looks < QUICK_LOOKS; looks += count, cpu_relax())
            if (has_slot(&wish)) return wish.found;
    return comes_soon(&wish) ? wish.found : -1;
}

bool ph_wait_queue(ph_segment *segment, int64_t queue, bool linger) {
    if (admission(segment) || queue < 0) return false;
    advance_others(&segment->operation);
    if (!segment->lanes) return true;
    lock(&segment->operation.lock);
    lanes_expect_receipts(segment);
    unlock(&segment->operation.lock);
    return linger && comes_soon(&(ph_wish){segment, PH_AN_EMPTY_QUEUE, .queue = queue});
}

/* Let in what has arrived, without waiting. */
static void catch_up(ph_segment *segment) {
    ph_poll(segment->operation.site);
    look(&(ph_wish){.segment = segment, .kind = PH_ROOM}, ANXIOUS);
}

int64_t ph_reset(ph_segment *segment, int64_t slot) {
    if (admission(segment) || !is_slot(segment, slot)) return -1;
    POKE(segment->next_slot, slot + 1);
    const uint32_t value = take_slot(own_target(segment)->table, slot);
    if (value || !segment->lanes) return value;
    catch_up(segment); /* a program may poll with this call alone */
    return take_slot(own_target(segment)->table, slot);
}

int64_t ph_queue_size(ph_segment *segment, int64_t queue) {
    if (admission(segment)) return -1;
    if (!segment->lanes) return 0;
    catch_up(segment);
    lock(&segment->operation.lock);
    const int64_t size = lanes_queue_size(segment, queue);
    unlock(&segment->operation.lock);
    return size;
}

enum { RANKS_NAMED = 8 };

static void explain_slots(const ph_wish *wish, phrase *text) {
    const long long first = wish->first, last = first + wish->count - 1;
    if (wish->source < 0) say(text, "waits for a notification to set ");
    else say(text, "waits for rank %lld to set ", (long long)wish->source);
    if (first == last) say(text, "slot %lld of a Segment", first);
    else say(text, "one of slots %lld to %lld of a Segment", first, last);
    int named = 0;
    for (const ph_note *note = next_note(&wish->segment->operation.site->notes);
         note && named < RANKS_NAMED; note = next_note(&note->next))
        say(text, "%s%lld",
            named++ ? ", " : " (ranks that have left: ", (long long)note->word[NOTE_RANK]);
    if (named) say(text, ")");
}

static void explain_lanes(const ph_wish *wish, phrase *text) {
    ph_segment *segment = wish->segment;
    say(text, "waits for rank ");
    lock(&segment->operation.lock);
    int named = 0;
    for (int64_t rank = -1; named < RANKS_NAMED && (rank = lanes_obstacle(wish, rank + 1)) >= 0;)
        say(text, "%s%lld", named++ ? ", " : "", (long long)rank);
    unlock(&segment->operation.lock);
    say(text, " to call MPI, ");
    if (wish->kind == PH_AN_EMPTY_QUEUE)
        say(text, "to empty queue %lld of a Segment", (long long)wish->queue);
    else if (wish->kind == PH_AN_ANSWER)
        say(text, "for a Segment's atomic");
    else if (wish->kind == PH_ROOM)
        say(text, "and cannot post to a Segment that has %d transfers under way", PH_DEPTH);
    else
        say(text, "to deliver what was posted to a Segment");
}

void ph_explain_wish(const ph_wish *wish, int status, char *text, int64_t size) {
    phrase message = {text, size};
    const ph_operation *operation = &wish->segment->operation;
    if (!say_status(&message, status, "Segment", operation, &wish->patience)) return;
    say(&message, "rank %d ", operation->site->rank);
    (wish->kind == PH_A_SLOT ? explain_slots : explain_lanes)(wish, &message);
}
