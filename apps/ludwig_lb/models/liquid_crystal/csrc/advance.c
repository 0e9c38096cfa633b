/* The liquid crystal's time step, in one pass over memory.
 *
 * A stretch of a row is differentiated once, which gives both its new Q and its stress. The stress
 * goes into a ring of three planes, from which the force on the middle one is taken. The block is
 * cut into strips of rows, so that the ring stays in the second-level cache. */
#include "apps/ludwig_lb/models/csrc/advection.h"
#include "stretch.h"

enum { RING = 3, STRESS_ENTRIES = 9 };

/* One thread's work on one strip. */
typedef struct {
    const lc_fluid *lc;
    const lc_step *step;
    lb_box strip;
    double *ring;
    lb_tally tally;
    lb_sum body_force[3];
    stretch at;
} pass;

INLINE stress_row ring_row(const pass *p, ptrdiff_t i, ptrdiff_t j)
{
    const ptrdiff_t plane = (i - p->strip.lo[0] + 1) % RING, pitch = p->step->pitch;
    const ptrdiff_t row = plane * (p->step->strip + 2) + j - p->strip.lo[1] + 1;
    return (stress_row){p->ring + row * STRESS_ENTRIES * pitch + LB_WIDEST, pitch};
}

/* H becomes the change of Q in a step, but for what the flow carries. */
STAGE void find_change(pass *p, ptrdiff_t end)
{
    const lb_array u = p->step->u;
    const double *row = row_in(&u, &p->at), mobility = p->lc->mobility, xi = p->lc->xi;
    EACH_VECTOR (s, k, &p->at, end) {
        vec turned[FIVE] = {0};
        if (row) {
            const matrix w = gradient_of(row + k, &u);
            turned_by_flow(s->q, &w, xi, turned);
        }
        ENTRIES (e) s->h[e] = mobility * s->h[e] + turned[e];
    }
}

INLINE void advect_by(int order, bool solids, pass *p, ptrdiff_t end)
{
    const lb_array u = p->step->u, q = p->lc->source;
    const double *row = row_in(&q, &p->at), *velocity = row_in(&u, &p->at);
    const uint32_t *links = links_in(p->lc, &p->at);
    EACH_VECTOR (s, k, &p->at, end) {
        const speeds flow = speeds_at(velocity + k, &u);
        const lanes sites = solids ? at_most(lanes_of(links + k), ~0u) : ALL_CLEAR;
        vec change[FIVE];
        ENTRIES (e) change[e] = s->h[e];
        lose_outflows(order, row + k, &q, &flow, sites, FIVE, change);
        ENTRIES (e) s->h[e] = change[e];
    }
}

STAGE void advect(pass *p, ptrdiff_t end)
{
    UNROLLED (int order = 1; order <= 4; order++) {
        if (order != p->lc->order) continue;
        if (p->lc->surfaces.links.at)
            advect_by(order, true, p, end);
        else
            advect_by(order, false, p, end);
    }
}

/* Solid sites keep their Q, in both of its buffers. */
STAGE void store_next(pass *p, ptrdiff_t end)
{
    const uint32_t *links = links_in(p->lc, &p->at);
    const ptrdiff_t component = p->step->next.component;
    double *row = row_of(&p->step->next, p->at.i, p->at.j);
    vec probe = splat(0.0);
    EACH_VECTOR (s, k, &p->at, end) {
        if (!all_clear(links, k, end)) {
            const mask fluid = fluid_lanes(lanes_at(links, k, end));
            ENTRIES (e) s->h[e] = only(fluid, s->h[e]);
        }
        ENTRIES (e) store(row + k + e * component, s->q[e] + s->h[e]);
        probe += s->h[XX];
    }
    p->tally.probe += total(probe);
}

/* An emulsion's body force gains -H:G_a. */
STAGE void add_body_force(pass *p, ptrdiff_t end)
{
    const uint32_t *links = links_in(p->lc, &p->at);
    double *row = row_of(&p->step->force, p->at.i, p->at.j);
    EACH_VECTOR (s, k, &p->at, end) {
        const matrix h = whole(s->h);
        const mask fluid = fluid_lanes(lanes_at(links, k, end));
        AXES (a) {
            double *at = row + k + a * p->step->force.component;
            const vec force = only(fluid, load(at) - contracted(&h, s->gradient[a]));
            store(at, force);
            UNROLLED (int lane = 0; lane < LANES; lane++) add_exactly(p->body_force + a, force[lane]);
        }
    }
}

static void update(pass *p, ptrdiff_t end)
{
    const lc_composition *mix = &p->lc->composition;
    if (mix->phi.at) {
        if (p->step->force.at) add_body_force(p, end);
        find_field(p->lc, &p->at, &mix->next_phi);
    }
    find_change(p, end);
    if (p->step->u.at) advect(p, end);
    store_next(p, end);
}

/* The stress of the sites from `first` to `end`, and the new Q of those before `owned`. */
static void sweep_sites(pass *p, ptrdiff_t i, ptrdiff_t j, ptrdiff_t first, ptrdiff_t end,
                        ptrdiff_t owned)
{
    const lc_fluid *lc = p->lc;
    for (ptrdiff_t k = first; k < end; k += STRETCH) {
        differentiate(lc, &p->at, i, j, k, end);
        find_field(lc, &p->at, &lc->composition.phi);
        if (p->step->force.at)
            find_stress(lc, &p->at, &lc->composition.phi, forcing_parts(lc), ring_row(p, i, j));
        if (k < owned) update(p, lesser(owned, p->at.end));
    }
}

/* The rows that the sweep of row (i, j) will be the first to touch. */
static void want(pass *p, ptrdiff_t i, ptrdiff_t j)
{
    const lb_array *q = &p->lc->source, *u = &p->step->u, *next = &p->step->next;
    const double **row = p->at.wanted;
    ENTRIES (e) *row++ = row_of(q, i, j) + 2 * q->step[X] + e * q->component;
    AXES (a) *row++ = row_of(u, i, j) + u->step[X] + a * u->component;
    ENTRIES (e) *row++ = row_of(next, i, j) + e * next->component;
    AXES (a) *row++ = row_of(&p->step->force, i, j) + a * p->step->force.component;
}

/* A row of the strip needs the stress one site beyond each of its ends. */
static void sweep_own_row(pass *p, ptrdiff_t i, ptrdiff_t j)
{
    const ptrdiff_t first = p->strip.lo[2], end = p->strip.hi[2];
    if (!p->step->joined) {
        sweep_sites(p, i, j, first - 1, first, first - 1);
        sweep_sites(p, i, j, first, end + 1, end);
        return;
    }
    sweep_sites(p, i, j, first, end, end);
    AXES (a) {
        double *entry = entry_of(ring_row(p, i, j), a, p->lc->source.step[Z] ? Z : Y);
        entry[first - 1] = entry[end - 1];
        entry[end] = entry[first];
    }
}

STAGE void push_row(pass *p, ptrdiff_t i, ptrdiff_t j)
{
    const stress_row stress = ring_row(p, i, j);
    const ptrdiff_t row = STRESS_ENTRIES * stress.component, end = p->strip.hi[2];
    offsets to = {{row, 1, 0}, {-row, -1, 0}};
    if (p->lc->source.step[Z])
        to = (offsets){{ring_row(p, i + 1, j).at - stress.at, row, 1},
                       {ring_row(p, i - 1, j).at - stress.at, -row, -1}};
    const uint32_t *links = links_of(&p->step->links, i, j);
    const ptrdiff_t component = p->step->force.component;
    const bool adding = p->lc->composition.phi.at;
    double *out = row_of(&p->step->force, i, j);
    vec solid[3] = {0}, force[3];
    for (ptrdiff_t k = p->strip.lo[2]; k < end; k += LANES) {
        if (all_clear(links, k, end))
            stress_force(stress.at + k, stress.component, false, &to, ALL_CLEAR, force, solid);
        else
            stress_force(stress.at + k, stress.component, false, &to, lanes_at(links, k, end), force,
                         solid);
        AXES (a) store(out + k + a * component, adding ? load(out + k + a * component) + force[a] : force[a]);
    }
    if (links) credit_row(&p->tally, solid);
}

static void sweep_strip(pass *p)
{
    const ptrdiff_t *lo = p->strip.lo, *hi = p->strip.hi;
    const int reach = p->lc->source.step[Z] != 0; /* a flat lattice is a single plane */
    for (ptrdiff_t i = lo[0] - reach; i < hi[0] + reach; i++) {
        const int own = i >= lo[0] && i < hi[0];
        for (ptrdiff_t j = lo[1] - own; j < hi[1] + own; j++) {
            if (j < hi[1] - 1)
                want(p, i, j + 1);
            else
                want(p, i + 1, lo[1] + j - hi[1]);
            if (own && j >= lo[1] && j < hi[1])
                sweep_own_row(p, i, j);
            else
                sweep_sites(p, i, j, lo[2], hi[2], lo[2]);
        }
        for (ptrdiff_t j = lo[1]; j < hi[1] && i - reach >= lo[0]; j++) push_row(p, i - reach, j);
    }
}

static void advance(const lc_fluid *lc, lc_step *step, const lb_box *box, lb_tally *tally)
{
    pass p = {.lc = lc, .step = step, .strip = *box};
    if (!step->force.at) {
        FOR_EACH_ROW (box, i, j) sweep_sites(&p, i, j, box->lo[2], box->hi[2], box->hi[2]);
    } else if (box->lo[0] < box->hi[0]) {
        p.ring = step->rings + thread_number() * RING * (step->strip + 2) * STRESS_ENTRIES * step->pitch;
        const int strips = (box->hi[1] - box->lo[1] + step->strip - 1) / step->strip;
        for (int n = 0; n < strips; n++) {
            p.strip = part_of(box, 1, n, strips);
            sweep_strip(&p);
        }
    }
    merge_tally(tally, &p.tally);
    AXES (a) merge(step->body_force + a, p.body_force + a);
}

VECTORISED void lc_advance(const lc_fluid *lc, lc_step *step, const lb_box *box, lb_tally *tally)
{
    IN_THREADS (box, part) advance(lc, step, &part, tally);
}
