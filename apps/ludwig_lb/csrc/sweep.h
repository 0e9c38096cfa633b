/* The pass over the lattice that collides and streams. */
#include "collision.h"
#include "noise.h"
#include "streaming.h"
#include "threads.h"

/* What a sweep does to each site. Of the first three, each has more options than the one before. */
enum job { PLAIN_M10, ANY_FLUID, NOISY_FLUID, ORDER_PARAMETER, MOMENTS };

/* A sweep's constants and sums, and the current row of each field. */
typedef struct {
    const lb_lattice *lattice;
    const lb_fluid *fluid;
    slots slots;
    rates rates;
    amplitudes amplitudes;
    vec force[3];
    vec solid[3], probe;
    double end_walls[3]; /* joins `solid` */
    double *rho, *u;
    const double *local_force, *stress, *phi, *mu;
    uint32_t *generators;
} sweep;

INLINE void load_components(const double *at, const lb_array *array, int count, vec *out)
{
    UNROLLED (int c = 0; c < count; c++) out[c] = load(at + c * array->component);
}

INLINE void record(const sweep *s, ptrdiff_t k, lanes sites, vec rho, const vec u[3])
{
    if (s->rho) store_fluid(sites, s->rho + k, rho);
    if (!s->u) return;
    double *out = s->u + k;
    const ptrdiff_t next = s->fluid->u.component;
    UNROLLED (int a = X; a <= Z; a++, out = pinned(out + next)) store_fluid(sites, out, u[a]);
}

INLINE void collide_plain(const sweep *s, vec f[Q])
{
    moments before = moments_of(f);
    vec u[3];
    velocity_of(&before, s->force, u);
    moments after = relaxed(&before, &s->rates, u, s->force, NULL);
    populations_of(&after, f);
}

INLINE void collide_any(const sweep *s, ptrdiff_t k, lanes sites, bool noisy, vec f[Q])
{
    const lb_fluid *fluid = s->fluid;
    vec force[3] = {s->force[X], s->force[Y], s->force[Z]}, u[3], pressure[TENSOR] = {0};
    if (s->local_force)
        UNROLLED (int a = X; a <= Z; a++)
            force[a] += load(s->local_force + k + a * fluid->local_force.component);
    if (s->stress) load_components(s->stress + k, &fluid->stress, TENSOR, pressure);
    rates r = s->rates;
    amplitudes size = s->amplitudes;
    if (fluid->log_viscosity != 0.0) {
        vec factor = exponential(fluid->log_viscosity * load(s->phi + k));
        r = rates_for(fluid, factor * fluid->tau_shear, factor * fluid->tau_bulk);
        if (noisy) size = amplitudes_for(&r, fluid->thermal_energy);
    }

    moments before = moments_of(f);
    velocity_of(&before, force, u);
    record(s, k, sites, before.rho, u);
    moments after = relaxed(&before, &r, u, force, pressure);
    const ptrdiff_t word = fluid->generators.component;
    if (noisy) kick_stress(draw(s->generators + k, word, sites), &size, &after);
    if (fluid->scheme == LB_M10)
        populations_of(&after, f);
    else
        populations_with_ghosts(&before, &after, &r, fluid->ludwig_defect, f);
    if (noisy && fluid->ghost_noise) kick_ghosts(draw(s->generators + k, word, sites), &size, f);
}

/* `bounce` is as for `pull`. */
INLINE void visit(enum job job, sweep *s, double *row, ptrdiff_t k, lanes sites, bool bounce)
{
    vec f[Q];
    pull(&s->slots, row + k, sites, bounce, f);
    if (job == MOMENTS) {
        moments m = moments_of(f);
        record(s, k, sites, m.rho, m.j);
        return;
    }
    if (job == ORDER_PARAMETER) {
        vec u[3];
        load_components(s->u + k, &s->fluid->u, 3, u);
        collide_order(f, load(s->phi + k), load(s->mu + k), u,
                      1.0 / (s->fluid->mobility + 0.5));
    } else {
        if (job == PLAIN_M10)
            collide_plain(s, f);
        else
            collide_any(s, k, sites, job == NOISY_FLUID, f);
        s->probe += sites.any ? only(fluid_lanes(sites), f[0]) : f[0];
        tally_links(sites, f, s->solid);
    }
    push(&s->slots, row + k, sites, bounce, f);
}

/* The slots of a later row, to fetch from memory during this one: the processor's own prefetching
 * does not keep up with 19 streams. */
typedef struct {
    const double *row;        /* NULL for none */
    const uint32_t *links;    /* or NULL */
    const ptrdiff_t *offsets; /* of HALF of the slots, or of `all` */
    bool all;
} lookahead;

enum { HALF = Q / 2 + 1 };
enum { LEAD = 2 };         /* rows from the one that is swept to the one that is fetched */
enum { SECOND_LEVEL = 2 }; /* the cache to fetch into */

INLINE void prefetch(const lookahead *later, ptrdiff_t k)
{
    const double *site = later->row + k;
    const ptrdiff_t *offsets = later->offsets;
    UNROLLED (int p = 0; p < HALF; p++) __builtin_prefetch(site + offsets[p], 1, SECOND_LEVEL);
    if (later->all)
        UNROLLED (int p = HALF; p < Q; p++) __builtin_prefetch(site + offsets[p], 1, SECOND_LEVEL);
    if (later->links) __builtin_prefetch(later->links + k, 0, SECOND_LEVEL);
}

INLINE void visit_sites(enum job job, sweep *s, double *row, const uint32_t *links, ptrdiff_t k,
                        ptrdiff_t end, const lookahead *later)
{
    for (; k < end; k += LANES) {
        if (later->row && k % LB_WIDEST == 0) prefetch(later, k);
        if (all_clear(links, k, end)) {
            visit(job, s, row, k, ALL_CLEAR, false);
            continue;
        }
        const lanes sites = lanes_at(links, k, end);
        if (job == PLAIN_M10 && !links) /* the end of the row */
            visit(job, s, row, k, at_most(sites, SOLID), false);
        else if (sites.all & SOLID)
            continue;
        else if (s->slots.odd)
            visit(job, s, row, k, at_most(sites, ~0u), true);
        else
            visit(job, s, row, k, at_most(sites, ~0u), false);
    }
}

INLINE bool all_solid(const uint32_t *links, ptrdiff_t first, ptrdiff_t last)
{
    uint32_t all = links[first] & links[last] & SOLID;
    if (all)
        for (ptrdiff_t k = first; k < last; k++) all &= links[k];
    return all;
}

INLINE void visit_row(enum job job, sweep *s, const lb_box *box, ptrdiff_t i, ptrdiff_t j,
                      const lookahead *later)
{
    const lb_lattice *lattice = s->lattice;
    const lb_fluid *fluid = s->fluid;
    const slots *slots = &s->slots;
    const ptrdiff_t first = box->lo[2], last = box->hi[2] - 1;
    const uint32_t *links = links_of(&lattice->links, i, j);
    if (links && all_solid(links, first, last)) return; /* nor does it fetch a later row */
    double *row = row_of(&lattice->f, i, j);
    if (job != PLAIN_M10) {
        s->rho = row_of(&fluid->rho, i, j);
        s->u = row_of(&fluid->u, i, j);
        s->local_force = row_of(&fluid->local_force, i, j);
        s->stress = row_of(&fluid->stress, i, j);
        s->mu = row_of(&fluid->mu, i, j);
        s->phi = row_of(&fluid->phi, i, j);
    }
    if (job == NOISY_FLUID) s->generators = links_of(&fluid->generators, i, j);
    const bool seam = slots->odd && lattice->wrap;
    const bool simple =
        links && job != MOMENTS && only_end_walls(links, first, last, lattice->obstacles);
    const bool lower = simple && links[first], upper = simple && links[last];

    if (seam) cross_seam(slots, row, links, lattice->wrap, false);
    if (lower && slots->odd) cross_wall(slots, row + first, -1, NULL);
    if (upper && slots->odd) cross_wall(slots, row + last, 1, NULL);
    visit_sites(job, s, row, simple ? NULL : links, first, last + 1, later);
    if (lower) cross_wall(slots, row + first, -1, s->end_walls);
    if (upper) cross_wall(slots, row + last, 1, s->end_walls);
    if (seam && job != MOMENTS) cross_seam(slots, row, links, lattice->wrap, true);
}

typedef void row_kernel(sweep *, const lb_box *, ptrdiff_t i, ptrdiff_t j, const lookahead *);

#define ROW_KERNEL(name, job)                                                                      \
    static __attribute__((noinline)) void name(                                             \
        sweep *restrict s, const lb_box *box, ptrdiff_t i, ptrdiff_t j, const lookahead *later)    \
    {                                                                                              \
        visit_row(job, s, box, i, j, later);                                                       \
    }
ROW_KERNEL(plain_row, PLAIN_M10)
ROW_KERNEL(any_row, ANY_FLUID)
ROW_KERNEL(noisy_row, NOISY_FLUID)
ROW_KERNEL(order_row, ORDER_PARAMETER)
ROW_KERNEL(moments_row, MOMENTS)

INLINE row_kernel *kernel_for(const lb_fluid *fluid)
{
    if (fluid->generators.at) return noisy_row;
    const bool fields = fluid->rho.at || fluid->u.at || fluid->local_force.at ||
                        fluid->stress.at || fluid->phi.at;
    return fluid->scheme == LB_M10 && !fields ? plain_row : any_row;
}

static void begin(sweep *s, const lb_lattice *lattice, const lb_fluid *fluid, bool odd)
{
    *s = (sweep){
        .lattice = lattice,
        .fluid = fluid,
        .slots = slots_of(&lattice->f, odd),
        .rates = rates_for(fluid, splat(fluid->tau_shear), splat(fluid->tau_bulk)),
        .force = {splat(fluid->force[X]), splat(fluid->force[Y]), splat(fluid->force[Z])},
    };
    s->amplitudes = amplitudes_for(&s->rates, fluid->thermal_energy);
}

static void add_up(const sweep *s, lb_tally *tally)
{
    for (int a = X; a <= Z; a++)
        add_exactly(&tally->solid[a], 2.0 * (total(s->solid[a]) + s->end_walls[a]));
    tally->probe += total(s->probe);
}

INLINE bool has_row(const lb_box *box, ptrdiff_t i, ptrdiff_t j)
{
    return i >= box->lo[0] && i < box->hi[0] && j >= box->lo[1] && j < box->hi[1];
}

/* The row of the box that comes soon after (i, j), if each plane is taken from `first` to `end`. */
INLINE lookahead after(const sweep *s, const lb_box *box, ptrdiff_t i, ptrdiff_t j, ptrdiff_t first,
                       ptrdiff_t end)
{
    const bool short_rows = box->hi[2] - box->lo[2] <= 2 * LB_WIDEST;
    for (j += short_rows ? 4 * LEAD : LEAD; j >= end; j -= end - first) i++;
    if (!has_row(box, i, j)) return (lookahead){.offsets = s->slots.open};
    const lb_lattice *lattice = s->lattice;
    return (lookahead){row_of(&lattice->f, i, j), links_of(&lattice->links, i, j), s->slots.open,
                       true};
}

static void run(row_kernel *kernel, const lb_lattice *lattice, const lb_fluid *fluid,
                       const lb_box *box, lb_tally *tally)
{
    if (box->lo[2] >= box->hi[2]) return;
    sweep s;
    begin(&s, lattice, fluid, lattice->odd);
    FOR_EACH_ROW (box, i, j) {
        const lookahead later = after(&s, box, i, j, box->lo[1], box->hi[1]);
        kernel(&s, box, i, j, &later);
    }
    if (tally) add_up(&s, tally);
}

static void collide(const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box,
                           lb_tally *tally)
{
    run(kernel_for(fluid), lattice, fluid, box, tally);
}

static void collide_second_set(const lb_lattice *lattice, const lb_fluid *fluid,
                                      const lb_box *box)
{
    run(order_row, lattice, fluid, box, NULL);
}

static void take_moments(const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box)
{
    run(moments_row, lattice, fluid, box, NULL);
}

enum { STRIP_BYTES = 200000 }; /* of a plane of a strip: three fit the second-level cache */

/* The odd sweep of row (i - 1, j - 1) may follow the even one of row (i, j), and finds its slots in
 * the cache if the planes are narrow. So the block is taken in strips along y. Both sweeps fetch a
 * half of a row that is yet to come, which keeps the memory busy while they compute. */
static void collide_twice(const lb_lattice *lattice, const lb_fluid fluid[2],
                                 const lb_box box[2], lb_tally tally[2])
{
    const lb_box *even = box, *odd = box + 1;
    if (odd->lo[2] >= odd->hi[2]) return;
    row_kernel *kernel = kernel_for(fluid);
    sweep s[2];
    for (int n = 0; n < 2; n++) begin(s + n, lattice, fluid + n, n);

    const ptrdiff_t width = STRIP_BYTES / (Q * sizeof(double) * lattice->f.row[1]) + LEAD + 2;
    for (ptrdiff_t first = odd->lo[1]; first <= odd->hi[1]; first += width) {
        const ptrdiff_t end = first + width <= odd->hi[1] ? first + width : odd->hi[1] + 1;
        for (ptrdiff_t i = odd->lo[0]; i <= odd->hi[0]; i++) {
            for (ptrdiff_t j = first; j < end; j++) {
                lookahead later = after(s, even, i, j, first, end);
                later.all = false;
                if (has_row(even, i, j) && even->lo[2] < even->hi[2]) kernel(s, even, i, j, &later);
                later.offsets += Q - HALF;
                later.links = NULL;
                if (has_row(odd, i - 1, j - 1)) kernel(s + 1, odd, i - 1, j - 1, &later);
            }
        }
    }
    for (int n = 0; n < 2; n++) add_up(s + n, tally + n);
}
