/* The sweep of one row, in either precision. The file that includes this says what `give` does.
 *
 * A vector of sites is taken, which finds its moments; and then given its new populations. Each is
 * given only after the next has been taken, so that the processor has work while it divides. */
#ifndef LUDWIG_LB_ROWS_H
#define LUDWIG_LB_ROWS_H
#include "collision.h"
#include "streaming.h"
#include "threads.h"

enum { HAS_FIELDS = sizeof(real) == sizeof(double) };

/* What a sweep does to each site. Jobs that can take turns in one run give the same bits. */
enum job {
    FREE_M10, FREE_TRT,              /* no force, and the bulk viscosity is the shear viscosity */
    PLAIN_M10, PLAIN_TRT, PLAIN_ANY, /* up to here no field, and `pores` in place of link words */
    FORCED_M10, NOISY_M10, ANY_FLUID, NOISY_FLUID, ORDER, MOMENTS
};

/* A thread's constants and sums in a sweep. */
typedef struct {
    const lb_lattice *lattice;
    const lb_fluid *fluid;
    slots slots;
    rates rates;
    forces force;
    vec rest;
    bool unequal;   /* whether the bulk viscosity is not the shear viscosity */
    bool two_rates; /* whether `two_rates` applies */
    vec solid[3], probe; /* `solid` is of the current row */
    lb_tally tally;
    row_fields fields;
} sweep;

/* How a vector of sites meets its slots. */
enum access {
    FREE,    /* all lanes are written: those that are not fluid own their slots */
    GUARDED, /* only fluid lanes are written */
    BOUNCING /* so they are, in an odd sweep; and the link words say which slots are theirs */
};

typedef struct {
    moments m;
    vec volume; /* 1 / rho */
} taken;

INLINE void enter_row(enum job, sweep *, ptrdiff_t i, ptrdiff_t j);
INLINE void give(enum job, sweep *, real *row, ptrdiff_t k, const taken *, lanes, enum access);

INLINE bool is_plain(enum job job) { return job <= PLAIN_ANY; }
INLINE bool is_trt(enum job job) { return job == FREE_TRT || job == PLAIN_TRT; }
INLINE bool reads_words(enum job job) { return HAS_FIELDS && !is_plain(job); }

/* Where the populations after a collision come from. */
enum source { FROM_MOMENTS, FROM_MOMENTS_AND_SLOTS, FROM_ARRAY };

/* Write the populations back, each pair as soon as it is known. */
INLINE void push(sweep *s, real *site, lanes sites, enum access access, enum source source,
                 const shares *m, const vec f[Q])
{
    cursor c = cursor_at(&s->slots, site, access == FREE ? ALL_CLEAR : sites, access == BOUNCING);
    const vec resting = source == FROM_ARRAY     ? f[0]
                        : source == FROM_MOMENTS ? even_part(m, 0)
                                                 : resting_with_ghosts(m, &s->rates, load(site));
    store_fluid(c.sites, site, resting);
    s->probe += sites.any ? only(fluid_lanes(sites), resting) : resting;
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        move_to(&c, p);
        const pair sent = source == FROM_ARRAY     ? (pair){f[p], f[Q - p]}
                          : source == FROM_MOMENTS ? pair_of(m, p)
                                                   : pair_with_ghosts(m, &s->rates, p, pull_pair(&c, p));
        push_pair(&c, p, sent);
        tally_pair(sites, p, sent, s->solid);
    }
}

INLINE void take(enum job job, const sweep *s, real *site, lanes sites, bool bounce, taken *t)
{
    const bool stress = !is_trt(job) && job < ORDER;
    const moments m = pull_moments(cursor_at(&s->slots, site, sites, bounce), site, stress);
    if (job < ORDER) t->volume = 1 / (HAS_FIELDS ? m.rho : s->rest + m.rho);
    t->m.rho = m.rho;
    UNROLLED (int a = X; a <= Z; a++) t->m.j[a] = m.j[a];
    if (stress) UNROLLED (int e = 0; e < TENSOR; e++) t->m.s[e] = m.s[e];
}

INLINE void give_plainly(enum job job, sweep *s, real *site, const taken *t, lanes sites,
                         enum access access)
{
    const bool free = job == FREE_M10 || job == FREE_TRT;
    const forces none = no_forces(), *force = free ? &none : &s->force;
    const motion v = motion_of(&t->m, t->volume, &s->rates, force);
    const shares after = is_trt(job) ? two_rates(&t->m, &s->rates, &v, force)
                                     : relaxed(&t->m, &s->rates, &v, force, NULL, !free && s->unequal);
    if (job != PLAIN_ANY)
        return push(s, site, sites, access, is_trt(job) ? FROM_MOMENTS_AND_SLOTS : FROM_MOMENTS, &after, NULL);
    vec f[Q];
    pull(cursor_at(&s->slots, site, sites, false), site, f);
    populations_by_scheme(s->fluid, &t->m, &after, &s->rates, s->rest, f);
    push(s, site, sites, access, FROM_ARRAY, NULL, f);
}

/* The slots of a later row, to fetch from memory during this one: the processor's own prefetching
 * does not keep up with 19 streams. */
typedef struct {
    const real *row;          /* NULL for none */
    const ptrdiff_t *offsets; /* of HALF of the slots, or of `all` */
    bool all;
    const uint32_t *links; /* its link words, or NULL */
    pores listed;          /* its vectors that are yet to be fetched: those of `clear` are from `k` */
    ptrdiff_t k;
} lookahead;

enum { HALF = Q / 2 + 1 };
enum { SECOND_LEVEL = 2 }; /* the cache to fetch into */

/* Fetch the next line that has any fluid in it, and tell whether there was one. */
INLINE bool prefetch(enum job job, lookahead *later)
{
    pores *listed = &later->listed;
    ptrdiff_t k = later->k;
    if (k < listed->clear) {
        later->k += LINE;
    } else if (listed->vectors < listed->vectors_end) {
        k = listed->vectors[0] / LINE * LINE;
        do listed->vectors += 2;
        while (listed->vectors < listed->vectors_end && listed->vectors[0] < k + LINE);
    } else {
        return false;
    }
    const real *site = later->row + k;
    const ptrdiff_t *offsets = later->offsets;
    UNROLLED (int p = 0; p < HALF; p++) __builtin_prefetch(site + offsets[p], 1, SECOND_LEVEL);
    if (later->all)
        UNROLLED (int p = HALF; p < Q; p++) __builtin_prefetch(site + offsets[p], 1, SECOND_LEVEL);
    if (reads_words(job) && later->links) __builtin_prefetch(later->links + k, 0, SECOND_LEVEL);
    return true;
}

/* The compiler must not mix the two halves of a visit, which would take more registers. */
INLINE void fence(void) { __asm__ volatile("" ::: "memory"); }

/* Whole vectors of fluid with no blocked link, or none that is not listed. */
INLINE void visit_run(enum job job, sweep *s, real *row, ptrdiff_t k, ptrdiff_t end, lookahead *later)
{
    taken both[2];
    take(job, s, row + k, ALL_CLEAR, false, both + (size_t)k / WIDTH % 2);
    for (; k < end; k += WIDTH) {
        const size_t turn = (size_t)k / WIDTH % 2;
        if (k % LINE == 0) prefetch(job, later);
        if (k + WIDTH < end) take(job, s, row + k + WIDTH, ALL_CLEAR, false, both + !turn);
        fence();
        give(job, s, row, k, both + turn, ALL_CLEAR, FREE);
        fence();
    }
}

INLINE void visit_list(enum job job, sweep *s, real *row, const uint32_t *entry, const uint32_t *end,
                       enum access access, lookahead *later)
{
    taken both[2];
    take(job, s, row + entry[0], ALL_CLEAR, false, both);
    for (bool turn = 0; entry < end; entry += 2, turn = !turn) {
        if (WIDTH == (int)LINE || !turn) prefetch(job, later);
        if (entry + 2 < end) take(job, s, row + entry[2], ALL_CLEAR, false, both + !turn);
        fence();
        give(job, s, row, entry[0], both + turn, solid_lanes(entry[1]), access);
        fence();
    }
}

/* A vector whose link words must be obeyed. */
INLINE void visit_words(enum job job, sweep *s, real *row, ptrdiff_t k, lanes sites, enum access access)
{
    taken t;
    take(job, s, row + k, sites, access == BOUNCING, &t);
    give(job, s, row, k, &t, sites, access);
}

/* The three loops of a job, each in a function of its own, which keeps its values in registers. */
typedef struct {
    void (*run)(sweep *, real *row, ptrdiff_t k, ptrdiff_t end, lookahead *);
    void (*list)(sweep *, real *row, const uint32_t *entry, const uint32_t *end, lookahead *);
    void (*words)(sweep *, real *row, ptrdiff_t k, const uint32_t *links, ptrdiff_t end);
    enum job job;
} row_kernel;

#define APART static __attribute__((noinline)) void

#define ROW_KERNEL(name, job)                                                                      \
    APART name##_run(sweep *restrict s, real *row, ptrdiff_t k, ptrdiff_t end, lookahead *later)   \
    {                                                                                              \
        visit_run(job, s, row, k, end, later);                                                     \
    }                                                                                              \
    APART name##_list(sweep *restrict s, real *row, const uint32_t *entry, const uint32_t *end,    \
                      lookahead *later)                                                            \
    {                                                                                              \
        if (reads_words(job)) return;                                                              \
        s->slots.odd ? visit_list(job, s, row, entry, end, GUARDED, later)                         \
                     : visit_list(job, s, row, entry, end, FREE, later);                           \
    }                                                                                              \
    APART name##_words(sweep *restrict s, real *row, ptrdiff_t k, const uint32_t *links,           \
                       ptrdiff_t end)                                                              \
    {                                                                                              \
        if (!reads_words(job)) return;                                                             \
        const lanes sites = at_most(lanes_at(links, k, end), ~0u);                                 \
        s->slots.odd ? visit_words(job, s, row, k, sites, BOUNCING)                                \
                     : visit_words(job, s, row, k, sites, GUARDED);                                \
    }                                                                                              \
    static const row_kernel name = {name##_run, name##_list, name##_words, job};

static void follow_words(const row_kernel *kernel, sweep *s, real *row, const uint32_t *links,
                         ptrdiff_t k, ptrdiff_t end, lookahead *later)
{
    while (k < end) {
        const ptrdiff_t first = k;
        while (all_clear(links, k, end)) k += WIDTH;
        if (k > first) kernel->run(s, row, first, k, later);
        if (k >= end) break;
        if (k % LINE == 0) prefetch(kernel->job, later);
        if (!(lanes_at(links, k, end).all & SOLID)) kernel->words(s, row, k, links, end);
        k += WIDTH;
    }
}

static void visit_row(const row_kernel *kernel, sweep *s, const lb_box *box, ptrdiff_t i, ptrdiff_t j,
                      lookahead later)
{
    const lb_lattice *lattice = s->lattice;
    const slots *slots = &s->slots;
    const ptrdiff_t first = later.k = box->lo[2], end = box->hi[2], whole = end / WIDTH * WIDTH;
    const uint32_t *links = links_of(&lattice->links, i, j);
    real *row = (real *)lattice->f.at + row_start(&lattice->f, i, j);
    const uint32_t tail[2] = {(uint32_t)whole, ~0u << (end - whole)};
    pores listed = {whole, tail, tail + 2 * (whole < end), NULL, NULL};
    if (!reads_words(kernel->job) && lattice->pores.starts)
        listed = pores_within(pores_of(&lattice->pores, i, j), first, end);
    const bool some = listed.vectors < listed.vectors_end;
    const bool ends[2] = {listed.clear || (some && !listed.vectors[0] && !(listed.vectors[1] & 1)),
                          listed.clear == end || (some && listed.vectors_end[-2] + WIDTH >= end)};
    const bool seam = (ends[0] || ends[1]) && slots->odd && lattice->wrap;
    /* Listed links are put right after the seam has been crossed, each way. */
    const uint32_t *obeyed = reads_words(kernel->job) ? links : NULL;
    enter_row(kernel->job, s, i, j);

    if (seam) cross_seam(slots, row, obeyed, lattice->wrap, ends, false);
    if (slots->odd) borrow_slots(slots, row, listed);
    if (reads_words(kernel->job)) {
        follow_words(kernel, s, row, links, first, end, &later);
    } else {
        if (first < listed.clear) kernel->run(s, row, first, listed.clear, &later);
        if (some) kernel->list(s, row, listed.vectors, listed.vectors_end, &later);
    }
    while (prefetch(kernel->job, &later)) continue;
    if (kernel->job == MOMENTS) return;
    if (seam) cross_seam(slots, row, obeyed, lattice->wrap, ends, true);
    if (!links) return;

    double momentum[3] = {0};
    return_slots(slots, row, listed, momentum);
    if (reads_words(kernel->job))
        UNROLLED (int a = X; a <= Z; a++) momentum[a] = total(s->solid[a]), s->solid[a] = splat(0.0);
    if (momentum[X] != 0.0 || momentum[Y] != 0.0 || momentum[Z] != 0.0)
        UNROLLED (int a = X; a <= Z; a++) add_exactly(&s->tally.solid[a], 2.0 * momentum[a]);
}

#endif
