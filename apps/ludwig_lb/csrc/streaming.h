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
    ptrdiff_t open[Q];
    ptrdiff_t onward[PAIRS + 1]; /* open[p + 1] - open[p] */
    ptrdiff_t component;
    bool odd;
} slots;

INLINE slots slots_of(const lb_array *f, bool odd)
{
    slots s = {.component = f->component, .odd = odd};
    UNROLLED (int p = 0; p < Q; p++) s.open[p] = slot_offset(f, p, odd);
    UNROLLED (int p = 1; p < PAIRS; p++) s.onward[p] = s.open[p + 1] - s.open[p];
    return s;
}

/* The slots that populations p and opposite p are read from. They lie symmetrically about a point,
 * and consecutive velocities differ in just four ways, so a walk through them fits in registers. */
typedef struct {
    double *ahead, *back;
} pair;

INLINE pair moved(pair at, ptrdiff_t by)
{
    return (pair){pinned(at.ahead + by), pinned(at.back - by)};
}

INLINE pair next_open(const slots *s, double *site, pair at, int p)
{
    static const int SAME_STEP_AS[PAIRS] = {0, 1, 2, 2, 1, 5, 2, 2, 8};
    if (p == 1) return (pair){pinned(site + s->open[1]), pinned(site + s->open[Q - 1])};
    return moved(at, s->onward[SAME_STEP_AS[p - 1]]);
}

INLINE pair next_own(const slots *s, double *site, pair at, int p)
{
    return moved(p == 1 ? (pair){site, site + Q * s->component} : at, s->component);
}

INLINE bool any_bounced(const slots *s, lanes sites, int p)
{
    return s->odd && any_blocked(sites, p);
}

INLINE void pull(const slots *s, double *site, lanes sites, vec f[Q])
{
    pair open = {0}, own = {0};
    f[0] = load(site);
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        const int q = Q - p;
        open = next_open(s, site, open, p);
        if (sites.any) own = next_own(s, site, own, p);
        f[p] = load(open.ahead);
        f[q] = load(open.back);
        if (any_bounced(s, sites, q)) f[p] = choose(blocked(sites, q), load(own.ahead), f[p]);
        if (any_bounced(s, sites, p)) f[q] = choose(blocked(sites, p), load(own.back), f[q]);
    }
}

INLINE void send(const slots *s, lanes sites, int p, vec f, double *open, double *own)
{
    if (any_bounced(s, sites, p)) {
        store_where(has_none(sites.words, SOLID | 1u << p), open, f);
        store_where(blocked(sites, p), own, f);
    } else {
        store_fluid(sites, open, f);
    }
}

INLINE void push(const slots *s, double *site, lanes sites, const vec f[Q])
{
    pair open = {0}, own = {0};
    store_fluid(sites, site, f[0]);
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        open = next_open(s, site, open, p);
        if (sites.any) own = next_own(s, site, own, p);
        send(s, sites, p, f[p], open.back, own.back);
        send(s, sites, Q - p, f[Q - p], open.ahead, own.ahead);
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

/* A row that is joined end to end borrows the ghost cells at its ends while it is in the cache:
 * the slots across the seam are copied there before an odd sweep of the row, and back after it. */
INLINE void cross_seam(const slots *s, double *row, const uint32_t *links, ptrdiff_t length,
                       bool back)
{
    pair open = {0};
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        open = next_open(s, row, open, p);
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
