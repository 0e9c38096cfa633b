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
#include "links.h"

/* The slots of a site, as offsets from A[0](x). */
typedef struct {
    ptrdiff_t open[Q], component;
    bool odd;
} slots;

INLINE slots slots_of(const lb_array *f, bool odd)
{
    slots s = {.component = f->component, .odd = odd};
    UNROLLED (int p = 0; p < Q; p++) s.open[p] = slot_offset(f, p, odd);
    return s;
}

/* A walk through two opposite slots at a time. They lie symmetrically about a point, and
 * consecutive velocities differ in just four ways, so the whole walk fits in registers. */
typedef struct {
    double *ahead, *back; /* the slots of p and of opposite p */
    ptrdiff_t steps[4];
} walk;

INLINE walk open_slots(const slots *s, double *site)
{
    const ptrdiff_t *at = s->open;
    const ptrdiff_t steps[] = {at[2] - at[1], at[3] - at[2], at[6] - at[5], at[9] - at[8]};
    return (walk){site + at[1], site + at[Q - 1], {steps[0], steps[1], steps[2], steps[3]}};
}

INLINE walk own_slots(const slots *s, double *site)
{
    const ptrdiff_t step = s->component;
    return (walk){site + step, site + (Q - 1) * step, {step, step, step, step}};
}

/* Go from the pair before p to p. */
INLINE void reach(walk *w, int p)
{
    static const int STEP_TO[PAIRS + 1] = {[2] = 0, 1, 1, 0, 2, 1, 1, 3};
    const ptrdiff_t step = p > 1 ? w->steps[STEP_TO[p]] : 0;
    w->ahead = pinned(w->ahead + step);
    w->back = pinned(w->back - step);
}

/* Load a vector, and bring the line after the next into the first-level cache. */
INLINE vec load_ahead(const double *at)
{
    __builtin_prefetch(at + 2 * LB_WIDEST, 1);
    return load(at);
}

/* `bounce` tells that the sweep is odd, and that some links may be blocked. */
INLINE void pull(const slots *s, double *site, lanes sites, bool bounce, vec f[Q])
{
    walk open = open_slots(s, site), own = own_slots(s, site);
    f[0] = load_ahead(site);
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        reach(&open, p);
        f[p] = load_ahead(open.ahead);
        f[Q - p] = load_ahead(open.back);
        if (!bounce) continue;
        reach(&own, p);
        f[p] = choose(blocked(sites, Q - p), load_ahead(own.ahead), f[p]);
        f[Q - p] = choose(blocked(sites, p), load_ahead(own.back), f[Q - p]);
    }
}

/* The open slot of a blocked link is a solid site's, and may take anything. */
INLINE void push(const slots *s, double *site, lanes sites, bool bounce, const vec f[Q])
{
    walk open = open_slots(s, site), own = own_slots(s, site);
    store_fluid(sites, site, f[0]);
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        reach(&open, p);
        store_fluid(sites, open.ahead, f[Q - p]);
        store_fluid(sites, open.back, f[p]);
    }
    if (!bounce) return;
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        reach(&own, p);
        store_where(blocked(sites, Q - p), own.ahead, f[Q - p]);
        store_where(blocked(sites, p), own.back, f[p]);
    }
}

/* A solid gains 2 (f - w) c from each link. This adds up half of that. */
INLINE void tally_links(lanes sites, const vec f[Q], vec momentum[3])
{
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        if (!any_blocked(sites, p) && !any_blocked(sites, Q - p)) continue;
        vec net = choose(blocked(sites, p), f[p], splat(weight(p))) -
                  choose(blocked(sites, Q - p), f[Q - p], splat(weight(p)));
        UNROLLED (int a = X; a <= Z; a++) momentum[a] = plus(momentum[a], C[p][a], net);
    }
}

/* The links that a wall at the lower (-1) or the upper (+1) end of the rows blocks. */
INLINE uint32_t end_wall(int side)
{
    uint32_t links = 0;
    UNROLLED (int p = 1; p < Q; p++) links |= (uint32_t)(C[p][Z] == side) << p;
    return links;
}

/* Whether nothing but such walls blocks any link of the sites from `first` to `last`. */
INLINE bool only_end_walls(const uint32_t *links, ptrdiff_t first, ptrdiff_t last, bool obstacles)
{
    if (links[first] && links[first] != end_wall(-1)) return false;
    if (links[last] && links[last] != end_wall(1)) return false;
    if (!obstacles) return true;
    words any = {0};
    ptrdiff_t k = first + 1;
    for (; k + LANES <= last; k += LANES) any |= lanes_of(links + k).words;
    if (k < last) any |= lanes_of(links + k).words & first_lanes(last - k);
    uint32_t found[LANES];
    memcpy(found, &any, sizeof found);
    return !lanes_of(found).any;
}

/* The site at such a wall borrows the open slots in the wall, so that its row needs no masks: what
 * it gets back is copied there before an odd sweep, and what it sent is taken back after any.
 * Only then is the wall's `momentum` given, to add to as tally_links does. */
INLINE void cross_wall(const slots *s, double *site, int side, double *momentum)
{
    walk open = open_slots(s, site), own = own_slots(s, site);
    double sum[3] = {-0.0, -0.0, -0.0};
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        reach(&open, p);
        reach(&own, p);
        if (!C[p][Z]) continue;
        const int link = C[p][Z] == side ? p : Q - p;
        double *borrowed = link == p ? open.back : open.ahead;
        double *slot = link == p ? own.back : own.ahead;
        if (!momentum) {
            *borrowed = *slot;
            continue;
        }
        const double sent = *slot = *borrowed;
        UNROLLED (int a = X; a <= Z; a++)
            if (C[link][a]) sum[a] += C[link][a] * (sent - weight(p));
    }
    if (momentum)
        UNROLLED (int a = X; a <= Z; a++) momentum[a] += sum[a];
}

/* A row that is joined end to end borrows the ghost cells at its ends while it is in the cache:
 * the slots across the seam are copied there before an odd sweep of the row, and back after it. */
INLINE void cross_seam(const slots *s, double *row, const uint32_t *links, ptrdiff_t length,
                       bool back)
{
    walk open = open_slots(s, row);
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        reach(&open, p);
        UNROLLED (int sign = 1; sign >= -1; sign -= 2) {
            const int cz = sign * C[p][Z], source = sign > 0 ? Q - p : p;
            const ptrdiff_t k = cz > 0 ? 0 : length - 1;
            if (!cz || (links && links[k] & (SOLID | 1u << source))) continue;
            double *ghost = (sign > 0 ? open.ahead : open.back) + k, *slot = ghost + cz * length;
            if (back)
                *slot = *ghost;
            else
                *ghost = *slot;
        }
    }
}

#endif
