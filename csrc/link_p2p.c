/* Links by two-sided messages: one each way, of the packed data, in parts if it is long.
 *
 * A direction without data gets an empty message, which keeps a rank from running ahead and piling
 * up messages at its neighbour.
 */
#include "links.h"
#include "mpi_calls.h"

static void open_link(ph_plan *plan, const ph_leg *leg) {
    ph_link *link = leg->link;
    int32_t *error = &plan->operation.mpi_error, count = 0;
    char *inbox = inbox_of(plan, leg);
    const char *outbox = outbox_of(plan, leg);
    const int64_t sending = bytes_to_send(plan, leg);
    for (int64_t at = 0; !at || at < link->receive_bytes; at += link->receive_part)
        link->request[count++] = mpi_receive(link->comm, link->rank, link->tag, inbox + at,
                                             least(link->receive_part, link->receive_bytes - at), error);
    link->receives = count;
    jitter();
    for (int64_t at = 0; !at || at < sending; at += link->send_part)
        link->request[count++] = mpi_send(link->comm, link->rank, link->tag, outbox + at,
                                          least(link->send_part, sending - at), error);
    link->requests = count;
    link->completed = 0;
    link->todo = UNPACK | SEND;
}

static void advance_link(ph_plan *plan, const ph_leg *leg, int manner) {
    ph_link *link = leg->link;
    (void)manner;
    while (link->completed < link->requests &&
           mpi_test(&link->request[link->completed], &plan->operation.mpi_error))
        if (++link->completed == link->receives) unpack(plan, leg);
    if (link->completed == link->requests) link->todo = 0;
}

const link_kind P2P_LINK = {open_link, advance_link};
