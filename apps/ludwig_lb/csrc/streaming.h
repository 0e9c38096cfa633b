/* Streaming in place (the AA pattern), with bounce-back built in.
 *
 * Each sweep reads population p of a site from one slot, and writes the opposite population,
 * after the collision, back to that slot. With A[p](x) for the array:
 *
 *     even sweep                         A[p](x)
 *     odd sweep                          A[opposite p](x - c_p)
 *     odd sweep, x - c_p is solid        A[p](x)
 *
 * No two sites share a slot, so they may be taken in any order. After either sweep, what the site x
 * sent into a solid along c_p lies in A[opposite p](x), where the next sweep reads it: bounce-back
 * costs no pass of its own, and a moving boundary has only to adjust that value. */
#ifndef LUDWIG_LB_STREAMING_H
#define LUDWIG_LB_STREAMING_H
#include "sites.h"

/* Offsets from A[0](x). */
typedef struct {
    ptrdiff_t open[Q], own[Q];
    bool odd;
} slots;

INLINE ptrdiff_t slot_of(const lb_array *f, int p, bool from_neighbour)
{
    return from_neighbour ? opposite(p) * f->component - towards(f, p) : p * f->component;
}

INLINE slots slots_of(const lb_lattice *lattice)
{
    slots s = {.odd = lattice->odd};
    for (int p = 0; p < Q; p++) {
        s.open[p] = slot_of(&lattice->f, p, s.odd);
        s.own[p] = slot_of(&lattice->f, p, false);
    }
    return s;
}

INLINE void pull(const slots *s, const double *site, quad sites, vec f[Q])
{
    UNROLLED (int p = 0; p < Q; p++) {
        f[p] = load(site + s->open[p]);
        if (p && s->odd && any_blocked(sites, Q - p))
            f[p] = choose(blocked(sites, Q - p), load(site + s->own[p]), f[p]);
    }
}

INLINE void push(const slots *s, double *site, quad sites, const vec f[Q])
{
    UNROLLED (int p = 0; p < Q; p++) {
        const int back = opposite(p);
        if (p && s->odd && any_blocked(sites, p)) {
            double *open = site + s->open[back], *own = site + s->own[back];
            store(open, choose(has_bit(sites.closed, p), load(open), f[p]));
            store(own, choose(blocked(sites, p), f[p], load(own)));
        } else {
            store_fluid(sites, site + s->open[back], f[p]);
        }
    }
}

/* Large solids break up the streams that the processor would fetch by itself. This asks for a cache
 * line of each population: for half of them at one call, and for the rest four sites later. */
INLINE void prefetch(const slots *s, const double *site, const uint32_t *links, bool second_half)
{
    if (links[0] & links[LANES - 1] & links[2 * LANES - 1] & SOLID) return;
    if (second_half)
        UNROLLED (int p = Q / 2 + 1; p < Q; p++) __builtin_prefetch(site + LANES + s->open[p], 1);
    else
        UNROLLED (int p = 0; p <= Q / 2; p++) __builtin_prefetch(site + LANES + s->open[p], 1);
}

/* A solid gains 2 (f - w) c from each link. This adds up half of that. */
INLINE void tally_links(quad sites, const vec f[Q], vec momentum[3])
{
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        if (!any_blocked(sites, p) && !any_blocked(sites, Q - p)) continue;
        vec net = choose(blocked(sites, p), f[p], splat(weight(p))) -
                  choose(blocked(sites, Q - p), f[Q - p], splat(weight(p)));
        UNROLLED (int a = X; a <= Z; a++) momentum[a] = plus(momentum[a], C[p][a], net);
    }
}

/* A row that is joined end to end borrows the ghost cells at its ends while it is in the cache:
 * the slots across the seam are copied there before an odd sweep of the row, and back after it. */
INLINE void cross_seam(const slots *s, double *row, const uint32_t *links, ptrdiff_t length,
                       bool back)
{
    UNROLLED (int p = 1; p < Q; p++) {
        if (!C[p][Z]) continue;
        const ptrdiff_t k = C[p][Z] > 0 ? 0 : length - 1;
        if (links && links[k] & (SOLID | 1u << (Q - p))) continue;
        double *ghost = row + k + s->open[p], *slot = ghost + C[p][Z] * length;
        if (back)
            *slot = *ghost;
        else
            *ghost = *slot;
    }
}

#endif
