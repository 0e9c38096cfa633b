/* The pass over the lattice that collides and streams. */
#include "collision.h"
#include "streaming.h"

/* What a sweep does to each site. The first is the second without its options. */
enum job { PLAIN_M10, ANY_FLUID, ORDER_PARAMETER, MOMENTS };

/* A sweep's constants and sums, and the current row of each array. */
typedef struct {
    const lb_fluid *fluid;
    slots slots;
    rates rates;
    vec force[3];
    vec solid[3], probe;
    double *f, *rho, *u;
    const double *local_force, *potentials, *phi;
} sweep;

INLINE void load_components(const double *at, const lb_array *array, int count, vec *out)
{
    UNROLLED (int c = 0; c < count; c++) out[c] = load(at + c * array->component);
}

INLINE void record(const sweep *s, ptrdiff_t k, quad sites, vec rho, const vec u[3])
{
    if (s->rho) store_fluid(sites, s->rho + k, rho);
    if (s->u)
        UNROLLED (int a = X; a <= Z; a++)
            store_fluid(sites, s->u + k + a * s->fluid->u.component, u[a]);
}

INLINE void collide_plain(const sweep *s, vec f[Q])
{
    moments before = moments_of(f);
    vec u[3];
    velocity_of(&before, s->force, u);
    moments after = relaxed(&before, &s->rates, u, s->force, NULL);
    populations_of(&after, f);
}

INLINE void collide_any(const sweep *s, ptrdiff_t k, quad sites, vec f[Q])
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

INLINE void visit(enum job job, sweep *s, ptrdiff_t k, quad sites)
{
    vec f[Q];
    pull(&s->slots, s->f + k, sites, f);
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
        s->probe += only(~solid_lanes(sites), f[0]);
        tally_links(sites, f, s->solid);
    }
    push(&s->slots, s->f + k, sites, f);
}

/* With this many directions blocked, treating all as blocked is cheaper than guessing which. */
enum { MANY_BLOCKED = 7 };

/* Visit the sites from k to `end`, and tell whether two vectors in a row were all solid. */
INLINE bool visit_row(enum job job, sweep *s, const lb_lattice *lattice, const uint32_t *links,
                      ptrdiff_t k, ptrdiff_t end, bool fetch_next_row)
{
    bool gap = false;
    for (ptrdiff_t after_solid = -1; k < end; k += LANES) {
        if (fetch_next_row)
            prefetch(&s->slots, s->f + k + lattice->f.row[1], links + k + lattice->links.row[1],
                     k & LANES);
        if (all_clear(links, k, end)) {
            visit(job, s, k, ALL_CLEAR);
            continue;
        }
        quad sites = quad_at(links, k, end);
        if (sites.all & SOLID) {
            gap |= k == after_solid;
            after_solid = k + LANES;
        } else if (__builtin_popcount(sites.any) >= MANY_BLOCKED) {
            sites.any = ~0u;
            visit(job, s, k, sites);
        } else {
            visit(job, s, k, sites);
        }
    }
    return gap;
}

INLINE void run(enum job job, const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box,
                lb_tally *tally)
{
    sweep s = {
        .fluid = fluid,
        .slots = slots_of(lattice),
        .rates = rates_for(fluid->scheme, splat(fluid->tau_shear), splat(fluid->tau_bulk)),
        .force = {splat(fluid->force[X]), splat(fluid->force[Y]), splat(fluid->force[Z])},
    };
    const bool seam = lattice->odd && lattice->wrap;
    bool gap = false;

    FOR_EACH_ROW (box, i, j) {
        const uint32_t *links = links_of(&lattice->links, i, j);
        s.f = row_of(&lattice->f, i, j);
        if (job != PLAIN_M10) {
            s.rho = row_of(&fluid->rho, i, j);
            s.u = row_of(&fluid->u, i, j);
            s.local_force = row_of(&fluid->local_force, i, j);
            s.potentials = row_of(&fluid->potentials, i, j);
            s.phi = row_of(&fluid->phi, i, j);
        }
        if (seam) cross_seam(&s.slots, s.f, links, lattice->wrap, false);
        gap = visit_row(job, &s, lattice, links, box->lo[2], box->hi[2], gap && j + 1 < box->hi[1]);
        if (seam && job != MOMENTS) cross_seam(&s.slots, s.f, links, lattice->wrap, true);
    }
    if (tally) {
        for (int a = X; a <= Z; a++) tally->solid[a] += 2.0 * total(s.solid[a]);
        tally->probe += total(s.probe);
    }
}

INLINE void lb_collide_body(const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box,
                            lb_tally *tally)
{
    const bool fields = fluid->rho.at || fluid->u.at || fluid->local_force.at ||
                        fluid->potentials.at || fluid->phi.at;
    if (fluid->scheme == LB_M10 && !fields)
        run(PLAIN_M10, lattice, fluid, box, tally);
    else
        run(ANY_FLUID, lattice, fluid, box, tally);
}
DISPATCH(lb_collide, (const lb_lattice *l, const lb_fluid *f, const lb_box *b, lb_tally *t),
         (l, f, b, t))

INLINE void lb_collide_order_body(const lb_lattice *lattice, const lb_fluid *fluid,
                                  const lb_box *box)
{
    run(ORDER_PARAMETER, lattice, fluid, box, NULL);
}
DISPATCH(lb_collide_order, (const lb_lattice *l, const lb_fluid *f, const lb_box *b), (l, f, b))

INLINE void lb_moments_body(const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box)
{
    run(MOMENTS, lattice, fluid, box, NULL);
}
DISPATCH(lb_moments, (const lb_lattice *l, const lb_fluid *f, const lb_box *b), (l, f, b))
