/* The pass over the lattice that collides and streams. */
#include "collision.h"
#include "streaming.h"

/* What a sweep does to each site. The first is the second without its options. */
enum job { PLAIN_M10, ANY_FLUID, ORDER_PARAMETER, MOMENTS };

typedef struct {
    vec solid[3], probe; /* as in lb_tally */
} sums;

/* A sweep's constants and sums, and the current row of each array. */
typedef struct {
    const lb_fluid *fluid;
    slots slots;
    rates rates;
    vec force[3];
    sums sums;
    const lb_lattice *lattice;
    double *rho, *u;
    const double *local_force, *potentials, *phi;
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

INLINE void collide_any(const sweep *s, ptrdiff_t k, lanes sites, vec f[Q])
{
    const lb_fluid *fluid = s->fluid;
    vec force[3] = {s->force[X], s->force[Y], s->force[Z]}, u[3], pressure[TENSOR] = {0};
    if (s->local_force)
        UNROLLED (int a = X; a <= Z; a++)
            force[a] += load(s->local_force + k + a * fluid->local_force.component);
    if (s->potentials) {
        const double *stress = s->potentials + STRESS * fluid->potentials.component;
        load_components(stress + k, &fluid->potentials, TENSOR, pressure);
    }
    rates r = s->rates;
    if (fluid->log_viscosity != 0.0) {
        vec factor = exponential(fluid->log_viscosity * load(s->phi + k));
        r = rates_for(fluid->scheme, factor * fluid->tau_shear, factor * fluid->tau_bulk);
    }

    moments before = moments_of(f);
    velocity_of(&before, force, u);
    record(s, k, sites, before.rho, u);
    moments after = relaxed(&before, &r, u, force, pressure);
    if (fluid->scheme == LB_M10)
        populations_of(&after, f);
    else
        populations_with_ghosts(&before, &after, &r, fluid->ludwig_defect, f);
}

INLINE void visit(enum job job, const sweep *s, const slots *slots, double *row, ptrdiff_t k,
                  lanes sites, sums *sums)
{
    vec f[Q];
    pull(slots, row + k, sites, f);
    if (job == MOMENTS) {
        moments m = moments_of(f);
        record(s, k, sites, m.rho, m.j);
        return;
    }
    if (job == ORDER_PARAMETER) {
        vec u[3];
        load_components(s->u + k, &s->fluid->u, 3, u);
        collide_order(f, load(s->phi + k), load(s->potentials + k), u,
                      1.0 / (s->fluid->mobility + 0.5));
    } else {
        if (job == PLAIN_M10)
            collide_plain(s, f);
        else
            collide_any(s, k, sites, f);
        sums->probe += sites.any ? only(fluid_lanes(sites), f[0]) : f[0];
        tally_links(sites, f, sums->solid);
    }
    push(slots, row + k, sites, f);
}

/* Sites k to `end` of the row (i, j), and slots of a later row to fetch from memory meanwhile.
 * The processor's own prefetching does not keep up with 19 streams. */
typedef struct {
    ptrdiff_t i, j, k, end;
    const double *later;      /* or NULL */
    const ptrdiff_t *offsets; /* of HALF of its slots, or of `all` */
    bool all;
} task;

enum { HALF = Q / 2 + 1 };
enum { SECOND_LEVEL = 2 }; /* the cache to fetch into */
enum { LEAD = 2 };         /* rows from the one that is swept to the one that is fetched */
enum { STRIP_BYTES = 500000 }; /* of one plane of a strip in collide_twice */

INLINE void prefetch(const double *site, const ptrdiff_t *offsets, bool all)
{
    UNROLLED (int p = 0; p < HALF; p++) __builtin_prefetch(site + offsets[p], 1, SECOND_LEVEL);
    if (all)
        UNROLLED (int p = HALF; p < Q; p++) __builtin_prefetch(site + offsets[p], 1, SECOND_LEVEL);
}

/* The links that a wall at the lower (-1) or the upper (+1) end of the rows blocks. */
INLINE uint32_t end_wall(int side)
{
    uint32_t links = 0;
    UNROLLED (int p = 1; p < Q; p++) links |= (uint32_t)(C[p][Z] == side) << p;
    return links;
}

/* With a constant for `any`, `visit` is compiled without what concerns the other links. */
INLINE lanes at_most(lanes sites, uint32_t any)
{
    sites.any = any;
    return sites;
}

INLINE void visit_row(enum job job, sweep *s, const task *t)
{
    const lb_lattice *lattice = s->lattice;
    const lb_fluid *fluid = s->fluid;
    const ptrdiff_t i = t->i, j = t->j, end = t->end;
    const uint32_t *links = links_of(&lattice->links, i, j);
    const slots *slots = &s->slots;
    double *row = row_of(&lattice->f, i, j);
    if (job != PLAIN_M10) {
        s->rho = row_of(&fluid->rho, i, j);
        s->u = row_of(&fluid->u, i, j);
        s->local_force = row_of(&fluid->local_force, i, j);
        s->potentials = row_of(&fluid->potentials, i, j);
        s->phi = row_of(&fluid->phi, i, j);
    }
    const uint32_t lower = end_wall(-1), upper = end_wall(1) | SOLID;
    const bool flow = job == PLAIN_M10 || job == ANY_FLUID;
    const bool seam = slots->odd && lattice->wrap;
    if (seam) cross_seam(slots, row, links, lattice->wrap, false);
    for (ptrdiff_t k = t->k; k < end; k += LANES) {
        if (t->later && k % LB_WIDEST == 0) prefetch(t->later + k, t->offsets, t->all);
        if (all_clear(links, k, end)) {
            visit(job, s, slots, row, k, ALL_CLEAR, &s->sums);
            continue;
        }
        lanes sites = lanes_at(links, k, end);
        if (sites.all & SOLID) continue;
        if (flow && !(sites.any & ~lower))
            visit(job, s, slots, row, k, at_most(sites, lower), &s->sums);
        else if (flow && !(sites.any & ~upper))
            visit(job, s, slots, row, k, at_most(sites, upper), &s->sums);
        else
            visit(job, s, slots, row, k, at_most(sites, ~0u), &s->sums);
    }
    if (seam && job != MOMENTS) cross_seam(slots, row, links, lattice->wrap, true);
}

typedef void row_kernel(sweep *, const task *);

#define ROW_KERNEL(name, job)                                                                      \
    static __attribute__((noinline)) TARGET void name(sweep *restrict s, const task *t)            \
    {                                                                                              \
        visit_row(job, s, t);                                                                      \
    }
ROW_KERNEL(plain_row, PLAIN_M10)
ROW_KERNEL(any_row, ANY_FLUID)
ROW_KERNEL(order_row, ORDER_PARAMETER)
ROW_KERNEL(moments_row, MOMENTS)

INLINE row_kernel *kernel_for(const lb_fluid *fluid)
{
    const bool fields = fluid->rho.at || fluid->u.at || fluid->local_force.at ||
                        fluid->potentials.at || fluid->phi.at;
    return fluid->scheme == LB_M10 && !fields ? plain_row : any_row;
}

static TARGET void begin(sweep *s, const lb_lattice *lattice, const lb_fluid *fluid, bool odd)
{
    *s = (sweep){
        .lattice = lattice,
        .fluid = fluid,
        .slots = slots_of(&lattice->f, odd),
        .rates = rates_for(fluid->scheme, splat(fluid->tau_shear), splat(fluid->tau_bulk)),
        .force = {splat(fluid->force[X]), splat(fluid->force[Y]), splat(fluid->force[Z])},
    };
}

static TARGET void add_up(const sweep *s, lb_tally *tally)
{
    for (int a = X; a <= Z; a++) tally->solid[a] += 2.0 * total(s->sums.solid[a]);
    tally->probe += total(s->sums.probe);
}

INLINE bool has_row(const lb_box *box, ptrdiff_t i, ptrdiff_t j)
{
    return i >= box->lo[0] && i < box->hi[0] && j >= box->lo[1] && j < box->hi[1];
}

/* The row of the box that comes LEAD after (i, j), if each plane is taken from `first` to `end`. */
INLINE const double *later_row(const lb_array *f, const lb_box *box, ptrdiff_t i, ptrdiff_t j,
                               ptrdiff_t first, ptrdiff_t end)
{
    for (j += LEAD; j >= end; j -= end - first) i++;
    return has_row(box, i, j) ? row_of(f, i, j) : NULL;
}

static TARGET void run(row_kernel *kernel, const lb_lattice *lattice, const lb_fluid *fluid,
                       const lb_box *box, lb_tally *tally)
{
    sweep s;
    begin(&s, lattice, fluid, lattice->odd);
    FOR_EACH_ROW (box, i, j) {
        const double *later = later_row(&lattice->f, box, i, j, box->lo[1], box->hi[1]);
        kernel(&s, &(task){i, j, box->lo[2], box->hi[2], later, s.slots.open, true});
    }
    if (tally) add_up(&s, tally);
}

static TARGET void collide(const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box,
                           lb_tally *tally)
{
    run(kernel_for(fluid), lattice, fluid, box, tally);
}

static TARGET void collide_second_set(const lb_lattice *lattice, const lb_fluid *fluid,
                                      const lb_box *box)
{
    run(order_row, lattice, fluid, box, NULL);
}

static TARGET void take_moments(const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box)
{
    run(moments_row, lattice, fluid, box, NULL);
}

/* The odd sweep of row (i, j) may follow the even one of row (i + 1, j + 1), and finds its slots in
 * the cache if the planes are narrow. So the block is taken in strips along y. Both sweeps fetch a
 * half of a row that is yet to come, which keeps the memory busy while they compute. */
static TARGET void collide_twice(const lb_lattice *lattice, const lb_fluid fluid[2],
                                 const lb_box box[2], lb_tally tally[2])
{
    const lb_array *f = &lattice->f;
    const lb_box *even = box, *odd = box + 1;
    row_kernel *kernel = kernel_for(fluid);
    sweep s[2];
    for (int n = 0; n < 2; n++) begin(s + n, lattice, fluid + n, n);

    const ptrdiff_t width = STRIP_BYTES / (Q * sizeof(double) * f->row[1]) + 4;
    const ptrdiff_t *low = s->slots.open, *high = low + Q - HALF;
    for (ptrdiff_t first = odd->lo[1]; first <= odd->hi[1]; first += width) {
        const ptrdiff_t end = first + width <= odd->hi[1] ? first + width : odd->hi[1] + 1;
        for (ptrdiff_t i = odd->lo[0]; i <= odd->hi[0]; i++) {
            for (ptrdiff_t j = first; j < end; j++) {
                const double *later = later_row(f, even, i, j, first, end);
                if (has_row(even, i, j))
                    kernel(s, &(task){i, j, even->lo[2], even->hi[2], later, low, false});
                if (has_row(odd, i - 1, j - 1))
                    kernel(s + 1, &(task){i - 1, j - 1, odd->lo[2], odd->hi[2], later, high, false});
            }
        }
    }
    for (int n = 0; n < 2; n++) add_up(s + n, tally + n);
}
