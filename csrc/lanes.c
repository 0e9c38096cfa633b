/* A segment's transfers over MPI RMA: a lane to each rank. tests/models/lanes.pml checks the rules.
 *
 * Every notification is a frame in the lane's channel, and a short write that is notified travels
 * in that frame, in one trip. The target drains its channels in order: it copies the data to its
 * place, sets the slot, and counts the frame. It does so whenever it waits, and else its helper
 * thread does, which takes no MPI call.
 *
 * The count is the receipt. It tells the origin that the data is in place, and that the ring has
 * room again. It rides on any frame that goes back, or in one of its own if the origin is likely to
 * wait for it. Failing that, the origin asks: it gets the count's lowest byte, which cannot tear.
 *
 * Any other write is a Put to its place. MPI orders a Put before a later frame only if a Flush lies
 * between them, and a Flush blocks until its target calls MPI. So a post only starts its Puts. The
 * origin then asks, and the answer shows that the target is in MPI. As it may just have left, the
 * Flush is made by a wait without a time-out, or else by the helper. Where the helper may not call
 * MPI, any wait makes it, and a post stays until its notification has left.
 */
#include <stdlib.h>

#include "channel.h"
#include "mpi_calls.h"
#include "segment.h"

typedef struct {
    uint64_t receipt;
    int64_t offset;
    uint32_t bytes, slot, value;
    uint32_t urgent; /* its receipt is wanted at once */
} frame_head;

/* For so many frames after a wait that no returning frame would have ended. */
enum { URGENT_FRAMES = 64 };

typedef struct post {
    struct post *next;
    ph_piece piece;
    int64_t queue, ticket;
    uint32_t slot, value;
    bool ends_call;
    uint64_t puts;   /* the lane's Puts so far */
    uint64_t number; /* of its frame, once that is sent */
    ph_handle request;
} post;

typedef struct {
    post *oldest, *newest;
} fifo;

enum { READS, PUTS, FRAMES, LISTS };

typedef struct lane {
    ph_channel channel;
    struct lane *next_active;
    bool active, flushing, has_inbox; /* a rank has none if another holds its segment */
    fifo list[LISTS];
    post *unsent; /* the first of the frames that is */
    uint64_t puts, puts_answered, puts_flushed;

    /* Frames to the other rank. Frame n ends at block `end[n % PH_FRAMES_UNDER_WAY]`. */
    uint64_t sent, acknowledged, free_from, end[PH_FRAMES_UNDER_WAY];
    uint64_t last_posted, last_with_data, acknowledged_in_passing;
    int urgent_frames;

    /* Frames from it. */
    uint64_t drained, reported, reported_blocks;
    bool owes_receipt, owes_for_data;

    ph_handle question;
    ph_window *asked_in; /* null unless a question is open */
    uint8_t answer;
    int64_t answers, answers_wanted;
    uint64_t acknowledged_when_asked, puts_when_asked;
} lane;

typedef struct ph_lanes {
    ph_window *data;
    uint8_t *receipts; /* null if another rank holds this one's segment */
    int64_t longest_frame;
    bool serves, flush_wanted;
    lane *active;
    post *spare;
    int64_t spares;
    lane lane[];
} lanes;

#define FOR_ACTIVE(name, segment) \
    for (lane *name = (segment)->lanes->active; name; name = name->next_active)

INLINE int32_t *error_of(ph_segment *segment) { return &segment->operation.mpi_error; }

bool ph_open_lanes(ph_segment *segment, ph_window *data, ph_window *mail_window, char *mail,
                   int64_t inboxes, char *outboxes, int64_t blocks, bool serves) {
    const ph_site *site = segment->operation.site;
    lanes *all = calloc(1, sizeof *all + (size_t)site->ranks * sizeof(lane));
    if (!all) return false;
    *all = (lanes){data, (uint8_t *)mail, blocks / 2 * PH_BLOCK_DATA, .serves = serves};
    const int64_t ring = blocks * PH_BLOCK;
    for (int rank = 0; rank < site->ranks; rank++) {
        all->lane[rank].urgent_frames = URGENT_FRAMES;
        all->lane[rank].has_inbox = segment->target[rank].holder == rank;
        all->lane[rank].channel = (ph_channel){
            mail_window, rank, mail ? mail + inboxes + rank * ring : NULL, outboxes + rank * ring,
            blocks, blocks, .there = segment->target[rank].mail + inboxes + site->rank * ring};
    }
    segment->lanes = all;
    segment->operation.advance = lanes_advance;
    segment->operation.needs_help = true;
    lock(&segment->operation.lock);
    const bool helped = enlist(&segment->operation);
    unlock(&segment->operation.lock);
    return helped;
}

static void activate(lanes *all, lane *way) {
    if (way->active) return;
    way->active = true;
    way->next_active = all->active;
    all->active = way;
}

/* ---- Arrivals ---- */

static void acknowledge(lane *way, uint64_t frames) {
    if (frames <= way->acknowledged) return;
    way->acknowledged = frames;
    way->free_from = way->end[frames % PH_FRAMES_UNDER_WAY];
}

static bool drain(ph_segment *segment, lane *way) {
    const ph_target *own = own_target(segment);
    ph_channel *channel = &way->channel;
    const uint64_t drained = way->drained;
    const int64_t received = channel->received;
    for (frame_head head;
         channel_peek(channel, &head, sizeof head) &&
         channel_receive(channel, sizeof head, own->data + head.offset, head.bytes);) {
        acknowledge(way, head.receipt);
        if (head.value) {
            way->acknowledged_in_passing = head.receipt;
            set_slot(own->table, head.slot, head.value);
        }
        __atomic_store_n(&segment->lanes->receipts[channel->rank], (uint8_t)++way->drained,
                         __ATOMIC_RELEASE);
        way->owes_for_data |= head.bytes != 0;
        way->owes_receipt |=
            head.urgent || way->drained - way->reported >= PH_FRAMES_UNDER_WAY / 4 ||
            (int64_t)(channel->taken - way->reported_blocks) > channel->in_blocks / 2;
    }
    if (way->owes_receipt) activate(segment->lanes, way);
    return way->drained != drained || channel->received != received;
}

/* ---- Departures ---- */

static bool send_frame(ph_segment *segment, lane *way, post *what) {
    ph_channel *channel = &way->channel;
    const int64_t bytes = (int64_t)sizeof(frame_head) + what->piece.bytes;
    if (way->sent - way->acknowledged == PH_FRAMES_UNDER_WAY ||
        (int64_t)(channel->sent - way->free_from) + blocks_for(bytes) > channel->out_blocks ||
        !channel_is_free(channel, bytes, error_of(segment)))
        return false;
    const bool urgent = what->piece.bytes && way->urgent_frames;
    const frame_head head = {way->drained, what->piece.offset, (uint32_t)what->piece.bytes,
                             what->slot, what->value, urgent};
    /* The target may read this rank's segment next. In the unified model a fence shows it all. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    channel_send(channel, &head, sizeof head, what->piece.local, what->piece.bytes,
                 error_of(segment));
    way->urgent_frames -= urgent;
    way->reported = way->drained;
    way->reported_blocks = channel->taken;
    way->owes_receipt = way->owes_for_data = false;
    what->number = ++way->sent;
    way->end[way->sent % PH_FRAMES_UNDER_WAY] = channel->sent;
    if (what->piece.bytes) way->last_with_data = way->sent;
    if (what->piece.bytes || what->value) way->last_posted = way->sent;
    return true;
}

static bool send_frames(ph_segment *segment, lane *way) {
    const post *before = way->unsent;
    while (way->unsent && way->unsent->puts <= way->puts_flushed &&
           send_frame(segment, way, way->unsent))
        way->unsent = way->unsent->next;
    return way->unsent != before;
}

static void retire(ph_segment *segment, fifo *list) {
    post *done = list->oldest;
    if (!(list->oldest = done->next)) list->newest = NULL;
    done->next = segment->lanes->spare;
    segment->lanes->spare = done;
    segment->lanes->spares++;
    segment->posts--;
}

/* Whether the target is in MPI shows only in the data's window: the other may not need it to be. */
static void ask(ph_segment *segment, lane *way, int manner) {
    const int rank = way->channel.rank;
    const bool of_presence =
        way->answers < way->answers_wanted ||
        (way->puts > way->puts_flushed && way->puts_answered <= way->puts_flushed);
    const bool stuck =
        way->unsent && way->unsent->puts <= way->puts_flushed && !(manner & STARTING);
    const bool of_receipt = stuck ? way->acknowledged < way->sent
                                  : manner & ANXIOUS && way->acknowledged < way->last_posted;
    if (way->asked_in || !(of_presence || of_receipt)) return;
    const int64_t at = of_presence ? 0 : segment->target[rank].mail + segment->operation.site->rank;
    way->asked_in = of_presence ? segment->lanes->data : way->channel.window;
    way->acknowledged_when_asked = way->acknowledged;
    way->puts_when_asked = way->puts;
    way->question = window_get(way->asked_in, rank, at, &way->answer, 1, error_of(segment));
}

/* The count lies between what was known at the question and what has been sent by now. */
static void hear_answer(ph_segment *segment, lane *way) {
    if (!way->asked_in || !window_test(way->asked_in, &way->question, error_of(segment))) return;
    const uint64_t known = way->acknowledged_when_asked;
    if (way->asked_in == segment->lanes->data) {
        way->puts_answered = way->puts_when_asked;
        way->answers++;
    } else if (way->sent - known <= UINT8_MAX) {
        acknowledge(way, known + (uint8_t)(way->answer - known));
    }
    way->asked_in = NULL;
}

/* Data is complete once it is in place, and a bare notification once it has left. */
INLINE bool is_complete(const lane *way, const post *frame, bool all_have_left) {
    return frame->number &&
           (frame->number <= way->acknowledged || (all_have_left && !frame->piece.bytes));
}

static void retire_frames(ph_segment *segment, lane *way, bool all_have_left) {
    fifo *frames = &way->list[FRAMES];
    while (frames->oldest && is_complete(way, frames->oldest, all_have_left))
        retire(segment, frames);
}

/* Returns whether anything moved. The lane stays active while it has something to look after. */
static bool advance_lane(ph_segment *segment, lane *way, int manner) {
    const int64_t posts = segment->posts;
    for (post *read; (read = way->list[READS].oldest) &&
                     window_test(segment->lanes->data, &read->request, error_of(segment));) {
        if (read->value) set_slot(own_target(segment)->table, read->slot, read->value);
        retire(segment, &way->list[READS]);
    }
    hear_answer(segment, way);
    const bool sent = send_frames(segment, way);
    if (way->owes_receipt && way->has_inbox) send_frame(segment, way, &(post){0});
    const bool all_have_left = channel_settle(&way->channel, manner, error_of(segment));
    retire_frames(segment, way, all_have_left);
    ask(segment, way, manner);
    way->active = !all_have_left || way->asked_in || way->list[READS].oldest ||
                  way->list[PUTS].oldest || way->list[FRAMES].oldest;
    return sent || posts != segment->posts;
}

/* Others may use the segment meanwhile. */
static void flush(ph_segment *segment, lane *way) {
    const uint64_t puts = way->puts;
    int32_t error = 0;
    way->flushing = true;
    unlock(&segment->operation.lock);
    window_flush(segment->lanes->data, way->channel.rank, &error);
    lock(&segment->operation.lock);
    if (error) *error_of(segment) = error;
    way->flushing = false;
    way->puts_flushed = puts;
    while (way->list[PUTS].oldest && way->list[PUTS].oldest->puts <= puts)
        retire(segment, &way->list[PUTS]);
    activate(segment->lanes, way);
    send_frames(segment, way);
}

bool lanes_advance(ph_operation *operation, int manner) {
    ph_segment *segment = (ph_segment *)operation;
    lanes *all = segment->lanes;
    bool moved = false;
    for (int rank = 0; all->receipts && rank < operation->site->ranks; rank++)
        moved |= drain(segment, &all->lane[rank]);
    if (manner & NO_MPI) {
        FOR_ACTIVE(way, segment) retire_frames(segment, way, false);
        return moved;
    }
    lane *due = NULL;
    for (lane **link = &all->active, *way; (way = *link);) {
        moved |= advance_lane(segment, way, manner);
        if (way->puts_answered > way->puts_flushed && !way->flushing) due = way;
        if (way->active) link = &way->next_active;
        else *link = way->next_active;
    }
    operation->polls = all->serves || all->active;
    all->flush_wanted = due && !(manner & PATIENT) && threads_may_call_mpi_at_once();
    if (!due || all->flush_wanted) return moved;
    flush(segment, due);
    return true;
}

/* ---- Posting ---- */

static bool reserve(lanes *all, int64_t count) {
    for (post *fresh; all->spares < count; all->spares++) {
        if (!(fresh = malloc(sizeof *fresh))) return false;
        fresh->next = all->spare;
        all->spare = fresh;
    }
    return true;
}

static post *append(ph_segment *segment, lane *way, int which, ph_piece piece, int64_t queue) {
    post *added = segment->lanes->spare;
    fifo *list = &way->list[which];
    segment->lanes->spare = added->next;
    segment->lanes->spares--;
    way->puts += which == PUTS;
    *added = (post){.piece = piece, .queue = queue, .ticket = segment->tickets, .puts = way->puts};
    *(list->newest ? &list->newest->next : &list->oldest) = added;
    if (which == FRAMES && !way->unsent) way->unsent = added;
    segment->posts++;
    return list->newest = added;
}

/* Returns the last post made, or else `last`. */
static post *post_piece(ph_segment *segment, lane *way, int which, ph_piece piece, int64_t queue,
                        post *last) {
    ph_window *window = segment->lanes->data;
    for (int64_t at = 0; at < piece.bytes; at += LARGEST_MESSAGE) {
        const ph_piece part = {piece.offset + at, piece.local + at,
                               least(LARGEST_MESSAGE, piece.bytes - at)};
        const int rank = way->channel.rank;
        last = append(segment, way, which, part, queue);
        jitter();
        if (which == PUTS)
            window_store(window, rank, part.offset, part.local, part.bytes, error_of(segment));
        if (which == READS)
            last->request =
                window_get(window, rank, part.offset, part.local, part.bytes, error_of(segment));
    }
    return last;
}

int lanes_post(ph_segment *segment, int64_t rank, const ph_piece *piece, int64_t pieces,
               bool reading, uint32_t slot, uint32_t value, int64_t queue) {
    lanes *all = segment->lanes;
    lane *way = &all->lane[rank];
    int64_t parts = 1, framed_bytes = 0;
    for (int64_t k = 0; k < pieces; k++) {
        parts += piece[k].bytes / LARGEST_MESSAGE + 1;
        framed_bytes += piece[k].bytes + (int64_t)sizeof(frame_head);
    }
    if (segment->posts >= PH_DEPTH) return PH_FULL;
    if (!reserve(all, parts)) return PH_NO_ROOM;
    const bool framed =
        value && framed_bytes <= all->longest_frame && pieces <= PH_FRAMES_UNDER_WAY / 4;
    const int which = reading ? READS : framed ? FRAMES : PUTS;
    post *last = NULL;
    segment->tickets++;
    for (int64_t k = 0; k < pieces; k++)
        last = post_piece(segment, way, which, piece[k], queue, last);
    if (value && (!last || which == PUTS))
        last = append(segment, way, reading ? READS : FRAMES, (ph_piece){0}, queue);
    if (!last) return PH_DONE;
    last->slot = slot;
    last->value = value;
    last->ends_call = true;
    activate(all, way);
    segment->operation.polls = true;
    if (reading || !value) return PH_HELD;

    send_frames(segment, way);
    if (way->unsent && all->receipts) { /* a receipt may be waiting */
        drain(segment, way);
        send_frames(segment, way);
    }
    ask(segment, way, STARTING);
    const bool has_left = !way->unsent && way->channel.window->departure != PH_WITH_A_FLUSH;
    return has_left ? PH_DONE : threads_may_call_mpi_at_once() ? PH_HELD : PH_UNSENT;
}

/* ---- What the waits want to know ---- */

bool lanes_want_flush(const ph_segment *segment) { return segment->lanes->flush_wanted; }

bool lanes_can_wait(const ph_segment *segment) {
    FOR_ACTIVE(way, segment)
        if (way->owes_receipt || way->unsent || way->channel.window->departure != PH_AT_ONCE)
            return false;
    return true;
}

bool lanes_are_reading(const ph_segment *segment) {
    FOR_ACTIVE(way, segment)
        if (way->list[READS].oldest) return true;
    return false;
}

/* Those of a queue's posts that are not complete, or with `calls` the calls that they end. */
static int64_t count_posts(const lane *way, int64_t queue, bool calls) {
    int64_t count = 0;
    for (int which = 0; which < LISTS; which++)
        for (const post *p = way->list[which].oldest; p && (calls || !count); p = p->next)
            count += p->queue == queue && (p->ends_call || !calls) &&
                     !is_complete(way, p, !way->channel.requests);
    return count;
}

static bool obstructs(const lane *way, const ph_wish *wish) {
    const ph_channel *channel = &way->channel;
    switch (wish->kind) {
    case PH_AN_EMPTY_QUEUE: return count_posts(way, wish->queue, false);
    case PH_AN_ANSWER: return channel->rank == wish->source && way->answers < wish->first;
    case PH_ROOM: return wish->segment->posts >= PH_DEPTH;
    case PH_ALL_SENT:
        return way->unsent ||
               (channel->window->departure == PH_WITH_A_FLUSH && channel->flushed < channel->sent);
    default:
        return way->list[READS].oldest || way->list[PUTS].oldest || way->unsent ||
               way->acknowledged < way->last_posted;
    }
}

int64_t lanes_obstacle(const ph_wish *wish, int64_t from) {
    lanes *all = wish->segment->lanes;
    /* A bare notification leaves its lane idle before its receipt has come. */
    for (int rank = 0;
         wish->kind == PH_ALL_DELIVERED && rank < wish->segment->operation.site->ranks; rank++)
        if (obstructs(&all->lane[rank], wish)) activate(all, &all->lane[rank]);
    int64_t found = -1;
    FOR_ACTIVE(way, wish->segment) {
        const int rank = way->channel.rank;
        if (rank >= from && (found < 0 || rank < found) && obstructs(way, wish)) found = rank;
    }
    return found;
}

int64_t lanes_queue_size(const ph_segment *segment, int64_t queue) {
    int64_t calls = 0;
    FOR_ACTIVE(way, segment) calls += count_posts(way, queue, true);
    return calls;
}

/* The ranks that this one waits for most likely wait for it in turn. */
void lanes_expect_receipts(ph_segment *segment) {
    for (int rank = 0; rank < segment->operation.site->ranks; rank++) {
        lane *way = &segment->lanes->lane[rank];
        if (way->acknowledged_in_passing < way->last_with_data) way->urgent_frames = URGENT_FRAMES;
        if (way->owes_for_data && way->acknowledged < way->last_with_data) {
            way->owes_receipt = true;
            activate(segment->lanes, way);
        }
    }
}

int64_t ph_ask(ph_segment *segment, int64_t rank) {
    lock(&segment->operation.lock);
    lane *way = &segment->lanes->lane[rank];
    const int64_t number = way->answers_wanted =
        way->answers + 1 + (way->asked_in == segment->lanes->data);
    activate(segment->lanes, way);
    unlock(&segment->operation.lock);
    return number;
}

bool ph_has_notified(ph_segment *segment, int64_t rank) {
    lock(&segment->operation.lock);
    const bool has = segment->lanes->lane[rank].last_posted;
    unlock(&segment->operation.lock);
    return has;
}

int64_t ph_oldest_held(ph_segment *segment) {
    lock(&segment->operation.lock);
    int64_t oldest = segment->tickets + 1;
    FOR_ACTIVE(way, segment) {
        const post *held[] = {way->list[READS].oldest, way->list[PUTS].oldest, way->unsent};
        for (int which = 0; which < LISTS; which++)
            if (held[which]) oldest = least(oldest, held[which]->ticket);
    }
    unlock(&segment->operation.lock);
    return oldest;
}

static void free_posts(post *first) {
    for (post *next; first; first = next) {
        next = first->next;
        free(first);
    }
}

void ph_close_lanes(ph_segment *segment) {
    lanes *all = segment->lanes;
    segment->closed = true;
    if (!all) return;
    lock(&segment->operation.lock);
    delist(&segment->operation);
    for (int rank = 0; rank < segment->operation.site->ranks; rank++) {
        lane *way = &all->lane[rank];
        channel_close(&way->channel);
        while (way->asked_in) hear_answer(segment, way);
        for (int which = 0; which < LISTS; which++) free_posts(way->list[which].oldest);
    }
    free_posts(all->spare);
    free(all);
    segment->lanes = NULL;
    unlock(&segment->operation.lock);
}
