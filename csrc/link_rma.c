/* Links by MPI RMA. In each exchange, each end puts one frame into the other's channel.
 *
 * Short data is the frame itself, and so takes one trip. A ring holds two frames, and needs no
 * credit: a rank that starts exchange n + 1 has seen the other's frame n, so the other has finished
 * n - 1 and taken that frame.
 *
 * Long data is packed into one half of a double buffer in the window, and an empty frame offers it.
 * The other end gets it, and says so with a second empty frame. The half is free again for n + 2,
 * for the same reason. Put, Flush and a flag would take as many trips, but Flush blocks while the
 * target computes. Here every call is a request, and nothing depends on the order of two of them.
 */
#include "channel.h"
#include "links.h"
#include "mpi_calls.h"

/* Most MPIs serve a Get only while its target is in an MPI call. So a rank that has its own data
 * stays until the neighbour has fetched, but not for good: the neighbour may be in a collective
 * that needs this rank. It stays this long, plus the time of a slow network for the data. If its
 * own Get was complete at once, this MPI needs no such help. */
enum { COURTESY_NS = 2000000, SLOW_NS_PER_BYTE = 10 };

enum { SHORT_PUT = 32 << 10 }; /* bytes that every MPI sends without a handshake, or by itself */

static void post(ph_plan *plan, const ph_leg *leg) {
    ph_rma *rma = leg->link->rma;
    int32_t *error = &plan->operation.mpi_error;
    const int64_t bytes = rma->offers ? 0 : bytes_to_send(plan, leg, leg->outbox);
    if (!channel_is_free(&rma->channel, bytes, error)) return;
    if (rma->offers) window_sync(rma->channel.window); /* shows the packed data to a Get */
    channel_send(&rma->channel, NULL, 0, part_at(plan, leg, leg->outbox), bytes, error);
    leg->link->todo &= ~POST;
}

static void open_link(ph_plan *plan, const ph_leg *leg) {
    ph_link *link = leg->link;
    link->todo = POST | MEET | UNPACK | SEND | (link->rma->fetches ? THANK : 0);
    link->requests = link->completed = 0;
    link->rma->leave_at = 0;
    link->rma->earlier = link->rma->channel.sent;
    post(plan, leg);
    channel_release(&link->rma->channel, link->rma->earlier, &plan->operation.mpi_error);
}

static bool has_receipt(ph_rma *rma) {
    if (rma->receipt_due && channel_receive(&rma->channel, 0, NULL, 0)) rma->receipt_due = false;
    return !rma->receipt_due;
}

static void fetch(ph_plan *plan, const ph_leg *leg) {
    ph_link *link = leg->link;
    ph_rma *rma = link->rma;
    int32_t *error = &plan->operation.mpi_error;
    int64_t there = rma->their_buffer + is_odd(link) * rma->their_half;
    jitter();
    for (const ph_part *part = leg->inbox; part < leg->inbox + leg->parts_in;
         there += part++->bytes)
        link->request[link->requests++] = window_get(rma->channel.window, link->rank, there,
                                                     part_at(plan, leg, part), part->bytes, error);
    rma->unaided = rma->near && window_test(rma->channel.window, &link->request[0], error);
}

/* Whether the other end's frame is here. */
static bool meet(ph_plan *plan, const ph_leg *leg) {
    ph_link *link = leg->link;
    ph_rma *rma = link->rma;
    char *inbox = part_at(plan, leg, leg->inbox);
    int64_t bytes = rma->fetches ? 0 : leg->inbox->bytes;
    if (!has_receipt(rma)) return false; /* that of the last exchange comes first */
    if (link->sized && !channel_peek(&rma->channel, &bytes, sizeof bytes)) return false;
    if (!channel_receive(&rma->channel, 0, inbox, bytes)) return false;
    rma->receipt_due = rma->offers;
    if (rma->fetches) fetch(plan, leg);
    return true;
}

static bool may_leave(ph_link *link) {
    ph_rma *rma = link->rma;
    if (has_receipt(rma) || rma->unaided) return true;
    const int64_t now = ph_now();
    if (!rma->leave_at) rma->leave_at = now + COURTESY_NS + SLOW_NS_PER_BYTE * link->send_bytes;
    return now > rma->leave_at;
}

static void advance_link(ph_plan *plan, const ph_leg *leg, int manner) {
    ph_link *link = leg->link;
    ph_channel *channel = &link->rma->channel;
    int32_t *error = &plan->operation.mpi_error;
    if (link->todo & POST) post(plan, leg);
    if (link->todo & MEET && meet(plan, leg)) link->todo &= ~MEET;
    while (link->completed < link->requests &&
           window_test(channel->window, &link->request[link->completed], error))
        link->completed++;
    if (!(link->todo & MEET) && link->completed == link->requests) {
        if ((link->todo & (THANK | POST)) == THANK && channel_is_free(channel, 0, error)) {
            channel_send(channel, NULL, 0, NULL, 0, error);
            link->todo &= ~THANK;
        }
        if (link->todo & UNPACK) unpack(plan, leg);
    }
    const bool prompt = channel->window->departure == PH_AT_ONCE;
    if (link->todo != SEND && prompt) return;
    /* A short Put has left, though its request may wait for an answer. One exchange's may stay
     * open, which leaves the next start the room that it needs. */
    const bool gone = prompt && channel->window->forgetful && link->send_bytes <= SHORT_PUT &&
                      channel->released >= link->rma->earlier;
    if ((gone || channel_settle(channel, manner, error)) && link->todo == SEND && may_leave(link))
        link->todo = 0;
}

const link_kind RMA_LINK = {open_link, advance_link};

void ph_close_rma(ph_link *link) {
    int32_t error = 0;
    while (link->completed < link->requests)
        link->completed +=
            window_test(link->rma->channel.window, &link->request[link->completed], &error);
    channel_close(&link->rma->channel);
}
