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
#include "collision.h"
#include "links.h"

/* The slots of a site, as offsets from A[0](x). */
typedef struct {
    ptrdiff_t open[Q], own[Q], component;
    ptrdiff_t steps[4]; /* see `walk` */
    double tallied[Q][4]; /* for what bounces back as p: -c_p, and what a slot holds if f is w */
    bool odd;
} slots;

INLINE void find_slots(slots *s, const lb_lattice *lattice, bool odd)
{
    s->component = lattice->f.component;
    s->odd = odd;
    for (int p = 0; p < Q; p++) {
        s->open[p] = slot_offset(&lattice->f, p, odd);
        s->own[p] = slot_offset(&lattice->f, p, false);
        for (int a = X; a <= Z; a++) s->tallied[p][a] = -C[p][a];
        s->tallied[p][3] = weight(p) * (1.0 - lattice->rest);
    }
    const ptrdiff_t *at = s->open;
    const ptrdiff_t steps[] = {at[2] - at[1], at[3] - at[2], at[6] - at[5], at[9] - at[8]};
    for (int n = 0; n < 4; n++) s->steps[n] = steps[n] * (ptrdiff_t)sizeof(real);
}

/* A walk through two opposite slots at a time. They lie symmetrically about a point, and
 * consecutive velocities differ in just four ways, so the whole walk fits in registers. */
typedef struct {
    real *ahead, *back; /* the slots of p and of opposite p */
    ptrdiff_t steps[4]; /* in bytes, which spares a shift at each */
} walk;

INLINE walk open_slots(const slots *s, real *site)
{
    const ptrdiff_t *at = s->open, *steps = s->steps;
    return (walk){site + at[1], site + at[Q - 1], {steps[0], steps[1], steps[2], steps[3]}};
}

INLINE walk own_slots(const slots *s, real *site)
{
    const ptrdiff_t step = s->component * (ptrdiff_t)sizeof(real);
    return (walk){site + s->component, site + (Q - 1) * s->component, {step, step, step, step}};
}

/* Go from the pair before p to p. */
INLINE void reach(walk *w, int p)
{
    static const int STEP_TO[PAIRS + 1] = {[2] = 0, 1, 1, 0, 2, 1, 1, 3};
    const ptrdiff_t step = p > 1 ? w->steps[STEP_TO[p]] : 0;
    w->ahead = pinned((real *)((char *)w->ahead + step));
    w->back = pinned((real *)((char *)w->back - step));
}

enum { LINE = 64 / sizeof(real) }; /* sites in a cache line */

/* Load a vector. If that is a whole line, bring the line after the next into the first-level cache. */
INLINE vec load_ahead(const real *at)
{
    if (WIDTH == (int)LINE) __builtin_prefetch(at + 2 * LINE, 1);
    return load(at);
}

/* A walk through the slots of a vector of sites. `bounce` tells that the sweep is odd, and that
 * some links may be blocked. */
typedef struct {
    walk open, own;
    lanes sites;
    bool bounce;
} cursor;

INLINE cursor cursor_at(const slots *s, real *site, lanes sites, bool bounce)
{
    return (cursor){open_slots(s, site), own_slots(s, site), sites, bounce};
}

INLINE void move_to(cursor *c, int p)
{
    reach(&c->open, p);
    if (c->bounce) reach(&c->own, p);
}

INLINE pair pull_pair(const cursor *c, int p)
{
    const pair f = {load_ahead(c->open.ahead), load_ahead(c->open.back)};
    if (!c->bounce) return f;
    return (pair){choose(blocked(c->sites, Q - p), load_ahead(c->own.ahead), f.ahead),
                  choose(blocked(c->sites, p), load_ahead(c->own.back), f.back)};
}

/* The open slot of a blocked link is a solid site's, and may take anything. */
INLINE void push_pair(const cursor *c, int p, pair f)
{
    store_fluid(c->sites, c->open.ahead, f.back);
    store_fluid(c->sites, c->open.back, f.ahead);
    if (!c->bounce) return;
    store_where(blocked(c->sites, Q - p), c->own.ahead, f.back);
    store_where(blocked(c->sites, p), c->own.back, f.ahead);
}

INLINE moments pull_moments(cursor c, const real *site, bool stress)
{
    gathering g;
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        move_to(&c, p);
        gather(&g, p, pull_pair(&c, p), stress);
    }
    return gathered(&g, load_ahead(site));
}

INLINE void pull(cursor c, const real *site, vec f[Q])
{
    f[0] = load(site);
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        move_to(&c, p);
        set_pair(f, p, pull_pair(&c, p));
    }
}

/* A solid gains 2 (f - w) c from each link. This adds up half of that. Floats lack rest * w, not w,
 * but the sum of w c over all the links of a lattice is 0. */
INLINE void tally_pair(lanes sites, int p, pair f, vec momentum[3])
{
    if (!any_blocked(sites, p) && !any_blocked(sites, Q - p)) return;
    const vec w = splat(sizeof(real) == sizeof(double) ? weight(p) : 0.0);
    const vec net = choose(blocked(sites, p), f.ahead, w) - choose(blocked(sites, Q - p), f.back, w);
    UNROLLED (int a = X; a <= Z; a++) momentum[a] = plus(momentum[a], C[p][a], net);
}

/* The lists of one row of an `lb_pores`. */
typedef struct {
    ptrdiff_t clear;
    const uint32_t *vectors, *vectors_end, *links, *end;
} pores;

enum { DIRECTION_BITS = 5 };

INLINE pores pores_of(const lb_pores *all, ptrdiff_t i, ptrdiff_t j)
{
    const int64_t *start = all->starts + 2 * (i * all->rows + j);
    const uint32_t *first = all->entries + start[0], *links = all->entries + start[1];
    return (pores){*first, first + 1, links, links, all->entries + start[2]};
}

/* Bring in the lists of a row, as far as a rock's usually reach, and the next plane's `starts`. */
INLINE void fetch_pores(const lb_pores *all, ptrdiff_t i, ptrdiff_t j)
{
    enum { LINES = 6, ENTRIES_A_LINE = 16 };
    const int64_t *start = all->starts + 2 * (i * all->rows + j);
    __builtin_prefetch(start + 2 * all->rows);
    UNROLLED (int n = 0; n < LINES; n++) __builtin_prefetch(all->entries + *start + n * ENTRIES_A_LINE);
}

INLINE ptrdiff_t site_of(uint32_t link) { return link >> DIRECTION_BITS; }
INLINE int direction_of(uint32_t link) { return link & ((1 << DIRECTION_BITS) - 1); }

/* Those of the sites from `first` to before `end`. */
INLINE pores pores_within(pores p, ptrdiff_t first, ptrdiff_t end)
{
    if (p.clear > end) p.clear = end;
    while (p.vectors < p.vectors_end && p.vectors[0] < first) p.vectors += 2;
    while (p.vectors < p.vectors_end && p.vectors_end[-2] >= end) p.vectors_end -= 2;
    while (p.links < p.end && site_of(p.links[0]) < first) p.links++;
    while (p.links < p.end && site_of(p.end[-1]) >= end) p.end--;
    return p;
}

/* A listed link borrows its open slot, in the solid, so that the sweep needs no mask for it. What
 * bounces back is copied there before the row's odd sweep. */
INLINE void borrow_slots(const slots *s, real *row, pores listed)
{
    for (const uint32_t *link = listed.links; link < listed.end; link++) {
        real *site = row + site_of(*link);
        site[s->open[direction_of(*link)]] = site[s->own[direction_of(*link)]];
    }
}

/* After any sweep, bring back what was sent along the links, and add it up as tally_pair does. */
INLINE void return_slots(const slots *s, real *row, pores listed, double momentum[3])
{
    typedef double two __attribute__((vector_size(2 * sizeof(double))));
    two across = {0};
    double along = 0.0;
    for (const uint32_t *link = listed.links; link < listed.end; link++) {
        const int p = direction_of(*link);
        real *site = row + site_of(*link);
        const double sent = (site[s->own[p]] = site[s->open[p]]) - s->tallied[p][3];
        across += sent * (two){s->tallied[p][X], s->tallied[p][Y]};
        along += sent * s->tallied[p][Z];
    }
    momentum[X] += across[X], momentum[Y] += across[Y], momentum[Z] += along;
}

/* A row that is joined end to end borrows the ghost cells at its ends while it is in the cache:
 * the slots across the seam are copied there before an odd sweep of the row, and back after it.
 * Only the `ends` that may be fluid need that. */
INLINE void cross_seam(const slots *s, real *row, const uint32_t *links, ptrdiff_t length,
                       const bool ends[2], bool back)
{
    walk open = open_slots(s, row);
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        reach(&open, p);
        UNROLLED (int sign = 1; sign >= -1; sign -= 2) {
            const int cz = sign * C[p][Z], source = sign > 0 ? Q - p : p;
            const ptrdiff_t k = cz > 0 ? 0 : length - 1;
            if (!cz || !ends[cz < 0] || (links && links[k] & (SOLID | 1u << source))) continue;
            real *ghost = (sign > 0 ? open.ahead : open.back) + k, *slot = ghost + cz * length;
            if (back)
                *slot = *ghost;
            else
                *ghost = *slot;
        }
    }
}

#endif
