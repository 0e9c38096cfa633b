/* Single populations and links, for set-up, files and moving boundaries. */
#include "sites.h"

double *lb_population(const lb_lattice *lattice, int p, ptrdiff_t i, ptrdiff_t j, ptrdiff_t k)
{
    const uint32_t *links = links_of(&lattice->links, i, j);
    return slot_for(lattice, p, row_of(&lattice->f, i, j), links ? links[k] : 0, k);
}

/* An element of an array of doubles; or, with a `base`, of floats that hold the excess over it. */
INLINE double get(const void *at, ptrdiff_t n, double base)
{
    return base ? base + ((const float *)at)[n] : ((const double *)at)[n];
}

INLINE void set(void *at, ptrdiff_t n, double base, double value)
{
    if (base)
        ((float *)at)[n] = (float)(value - base);
    else
        ((double *)at)[n] = value;
}

INLINE void copy(const lb_lattice *lattice, const lb_box *box, const double *in, double *out,
                 ptrdiff_t pitch)
{
    void *const at = lattice->f.at;
    const double rest = lattice->rest;
    ptrdiff_t record = 0;
    FOR_EACH_ROW (box, i, j) {
        const uint32_t *links = links_of(&lattice->links, i, j);
        const ptrdiff_t row = row_start(&lattice->f, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k++, record += pitch)
            UNROLLED (int p = 0; p < Q; p++) {
                const ptrdiff_t slot = row + slot_in_row(lattice, p, links ? links[k] : 0, k);
                if (in)
                    set(at, slot, weight(p) * rest, in[record + p]);
                else
                    out[record + p] = get(at, slot, weight(p) * rest);
            }
    }
}

void lb_read(const lb_lattice *lattice, const lb_box *box, double *records, ptrdiff_t pitch)
{
    copy(lattice, box, NULL, records, pitch);
}

void lb_write(const lb_lattice *lattice, const lb_box *box, const double *records, ptrdiff_t pitch)
{
    if (records) copy(lattice, box, records, NULL, pitch);
}

void lb_mark_links(const lb_array *status, const lb_array *links, const lb_box *box, int neighbours)
{
    const ptrdiff_t first = box->lo[2], end = box->hi[2];
    FOR_EACH_ROW (box, i, j) {
        const uint8_t *restrict solid = (const uint8_t *)status->at + row_start(status, i, j);
        uint32_t *restrict words = (uint32_t *)links->at + row_start(links, i, j);
        for (ptrdiff_t k = first; k < end; k++) words[k] = 0;
        for (int p = 1; p < neighbours; p++) {
            const uint8_t *restrict neighbour = solid + towards(status, p);
            for (ptrdiff_t k = first; k < end; k++) words[k] |= neighbour[k] ? 1u << p : 0;
        }
        for (ptrdiff_t k = first; k < end; k++) words[k] = solid[k] ? SOLID : words[k];
    }
}

void lb_apply_rule(lb_rule *rule)
{
    enum { AHEAD = 32 }; /* on a face across the rows, each slot has a cache line to itself */
    const lb_rule r = *rule;
    double sent = 0.0, taken = 0.0;
    for (ptrdiff_t n = 0; n < r.count; n++) {
        if (n + AHEAD < r.count) __builtin_prefetch(r.slot[n + AHEAD], 1);
        const double bounced = get(r.slot[n], 0, r.base), other = r.source ? *r.source[n] : 0.0;
        set(r.slot[n], 0, r.base, r.keep * bounced + r.take * other + r.add);
        r.collided[n] = bounced;
        sent += bounced - r.rest;
        taken += other - r.rest;
    }
    rule->sent = sent;
    rule->taken = taken;
}

void lb_swap_rule(const lb_rule *rule, ptrdiff_t first, ptrdiff_t end)
{
    for (ptrdiff_t n = first; n < end; n++) {
        const double held = get(rule->slot[n], 0, rule->base);
        set(rule->slot[n], 0, rule->base, rule->collided[n]);
        rule->collided[n] = held;
    }
}
