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
    for (const ph_part *part = leg->inbox; part < leg->inbox + leg->parts_in; part++)
        link->request[count++] = mpi_receive(link->comm, link->rank, link->tag,
                                             part_at(plan, leg, part), part->bytes, error);
    link->receives = count;
    jitter();
    for (const ph_part *part = leg->outbox; part < leg->outbox + leg->parts_out; part++)
        link->request[count++] =
            mpi_send(link->comm, link->rank, link->tag, part_at(plan, leg, part),
                     bytes_to_send(plan, leg, part), error);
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
