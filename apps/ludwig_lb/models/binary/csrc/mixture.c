/* The binary fluid's finite differences: potentials, force and fluxes. */
#include "api.h"
#include "apps/ludwig_lb/models/csrc/advection.h"
#include "apps/ludwig_lb/models/csrc/stencils.h"
#include "apps/ludwig_lb/models/csrc/stress.h"

enum { MU, STRESS }; /* components of the potentials */

/* In a `ring`, the plane x lies in x mod MIXTURE_RING. */
INLINE double *potentials_of(const mixture *m, bool ring, ptrdiff_t i, ptrdiff_t j)
{
    return row_of(&m->potentials, ring ? (i + MIXTURE_RING) % MIXTURE_RING : i, j);
}

INLINE vec steepness_of(const derivatives *d)
{
    return d->grad[X] * d->grad[X] + d->grad[Y] * d->grad[Y] + d->grad[Z] * d->grad[Z];
}

/* mu = A phi + B phi^3 - K lap phi
 * P = (A phi^2 / 2 + 3 B phi^4 / 4 - K phi lap phi - K |grad phi|^2 / 2) I + K grad phi grad phi */
INLINE void store_potentials(const mixture *m, derivatives d, vec steepness, double *out)
{
    const ptrdiff_t next = m->potentials.component;
    vec square = d.value * d.value, curvature = m->kappa * d.laplacian;
    store(out, d.value * (m->a + m->b * square) - curvature);
    if (!m->with_stress) return;
    vec pressure = square * (0.5 * m->a + 0.75 * m->b * square) - d.value * curvature -
                   0.5 * m->kappa * steepness;
    UNROLLED (int e = 0; e < TENSOR; e++) {
        vec stress = m->kappa * d.grad[ROW[e]] * d.grad[COLUMN[e]];
        store(out = pinned(out + next), plus(stress, ROW[e] == COLUMN[e], pressure));
    }
}

/* Write the steepness to `out`, or without one the potentials. */
INLINE void differentiate(const mixture *constants, const lb_array *field, const lb_array *out,
                          const lb_box *box, bool ring)
{
    /* Copies, which the stores cannot alias. */
    const mixture m = *constants;
    const lb_array phi = *field;
    const ptrdiff_t end = box->hi[2];
    FOR_EACH_ROW (box, i, j) {
        const double *row = row_of(&phi, i, j), *wetting = row_of(&m.wetting, i, j);
        const uint32_t *links = m.gradient == LB_27_POINT_SOLID ? links_of(&m.links, i, j) : NULL;
        double *result = out ? row_of(out, i, j) : potentials_of(&m, ring, i, j);
        for (ptrdiff_t k = box->lo[2]; k < end; k += LANES) {
            derivatives d = derivatives_at(m.gradient, row + k, &phi);
            if (links && !all_clear(links, k, end)) {
                lanes sites = lanes_at(links, k, end);
                if (sites.all & SOLID)
                    d = (derivatives){.value = d.value};
                else
                    d = beside_solids(row + k, &phi, wetting ? wetting + k : NULL, &m.wetting,
                                      m.kappa, sites, d);
            }
            if (m.newer.at) d.value = load(row_of(&m.newer, i, j) + k);
            const vec steepness = steepness_of(&d);
            if (out)
                store(result + k, steepness);
            else
                store_potentials(&m, d, steepness, result + k);
        }
    }
}

enum { STRETCH = 128 }; /* sites of a row whose layers are summed at a time */

/* The same potentials by 27 points, with no solids, in rows along z. */
static __attribute__((noinline)) void potentials_by_layers(mixture m, lb_array phi, const lb_box *box,
                                                           bool ring)
{
    _Alignas(vec) double sums[3][STRETCH + 2 * LANES] = {0};
    FOR_EACH_ROW (box, i, j) {
        const double *row = row_of(&phi, i, j);
        double *result = potentials_of(&m, ring, i, j);
        for (ptrdiff_t first = box->lo[2]; first < box->hi[2]; first += STRETCH) {
            const ptrdiff_t count = box->hi[2] - first < STRETCH ? box->hi[2] - first : STRETCH;
            for (ptrdiff_t n = 0; n < count + 2; n += LANES) {
                const layer_sums layer = layer_at(row + first - 1 + n, &phi);
                store(sums[0] + n, layer.sum);
                store(sums[1] + n, layer.slope[X]);
                store(sums[2] + n, layer.slope[Y]);
            }
            for (ptrdiff_t n = 0; n < count; n += LANES) {
                layer_sums at[3];
                UNROLLED (int z = 0; z < 3; z++)
                    at[z] = (layer_sums){load(sums[0] + n + z),
                                         {load(sums[1] + n + z), load(sums[2] + n + z)}};
                const derivatives d = of_layers(load(row + first + n), at[0], at[1], at[2]);
                store_potentials(&m, d, steepness_of(&d), result + first + n);
            }
        }
    }
}

static __attribute__((noinline)) void find_potentials(const mixture *m, const lb_array *phi,
                                                      const lb_box *box, bool ring)
{
    const bool cube = m->gradient == LB_27_POINT || (m->gradient == LB_27_POINT_SOLID && !m->links.at);
    if (cube && phi->step[Z] == 1 && !m->newer.at)
        potentials_by_layers(*m, *phi, box, ring);
    else
        differentiate(m, phi, NULL, box, ring);
}

VECTORISED void mixture_potentials(const mixture *m, const lb_array *phi, const lb_box *box)
{
    IN_THREADS (box, part) find_potentials(m, phi, &part, false);
}

VECTORISED void mixture_steepness(const mixture *m, const lb_array *phi, const lb_array *out,
                                  const lb_box *box)
{
    const lb_array steepness = *out;
    differentiate(m, phi, &steepness, box, false);
}

/* The rows that `transport` is working on. */
typedef struct {
    const double *phi, *potentials, *u;
    double *next, *force;
    offsets to; /* in the potentials */
} rows;

/* The flux of phi through the face above the site at `phi`, along axis a, across which mu grows by
 * `rise`. Both sites of a face compute the same bits, so phi is conserved. */
INLINE vec face_flux(const mixture *m, int a, const double *phi, ptrdiff_t step, vec speed, vec rise)
{
    return speed * face_value(m->order, phi, step, speed) - m->mobility * (rise + m->grad_mu[a]);
}

INLINE void transport(const mixture *m, const lb_array *field, const rows *r, ptrdiff_t k,
                      lanes sites, vec solid[3])
{
    const double *mu = r->potentials + k, *at = r->phi + k;
    const speeds s = speeds_at(r->u + k, &m->u);
    vec phi = load(at), loss = NOTHING, force[3];
    UNROLLED (int a = X; a <= Z; a++) {
        const ptrdiff_t step = field->step[a];
        vec out = face_flux(m, a, at, step, s.above[a], load(mu + r->to.above[a]) - load(mu));
        vec in = face_flux(m, a, at - step, step, s.below[a], load(mu) - load(mu + r->to.below[a]));
        loss += net_flux(a, out, in, sites);
    }
    store_fluid(sites, r->next + k, phi - loss);

    const ptrdiff_t next = m->potentials.component;
    if (m->pushing == MIXTURE_NO_FORCE) return;
    if (m->pushing == MIXTURE_STRESS)
        stress_force(mu + STRESS * next, next, true, &r->to, sites, force, solid);
    else
        UNROLLED (int a = X; a <= Z; a++)
            force[a] = -phi * (centred(mu, &r->to, a, sites) + m->grad_mu[a]);
    UNROLLED (int a = X; a <= Z; a++) store(r->force + k + a * m->force.component, force[a]);
}

/* A whole row with no solid in or beside it, for one order and the divergence of the stress. */
INLINE ptrdiff_t transport_clear(mixture m, int order, const lb_array *phi, const rows *r, ptrdiff_t k,
                                 ptrdiff_t end)
{
    m.order = order, m.pushing = MIXTURE_STRESS;
    for (; k + LANES <= end; k += LANES) {
        if (k % LB_WIDEST == 0) { /* what the row after the next takes from memory */
            UNROLLED (int a = X; a <= Z; a++) {
                const double *u = r->u + k + a * m.u.component + (a == X) * m.u.step[X];
                __builtin_prefetch(u + 2 * m.u.row[1]);
                __builtin_prefetch(r->force + k + a * m.force.component + 2 * m.force.row[1], 1);
            }
            __builtin_prefetch(r->next + k + 2 * phi->row[1], 1);
        }
        transport(&m, phi, r, k, ALL_CLEAR, NULL);
    }
    return k;
}

static __attribute__((noinline)) void transport_box(const mixture *constants, const lb_array *field,
                                                    const lb_array *next, const lb_box *box,
                                                    bool ring, lb_tally *mine)
{
    const mixture m = *constants;
    const lb_array phi = *field;
    const ptrdiff_t end = box->hi[2];
    FOR_EACH_ROW (box, i, j) {
        rows r = {row_of(&phi, i, j), potentials_of(&m, ring, i, j), row_of(&m.u, i, j),
                  row_of(next, i, j), row_of(&m.force, i, j), offsets_of(&m.potentials)};
        if (ring) {
            r.to.above[X] = potentials_of(&m, ring, i + 1, j) - r.potentials;
            r.to.below[X] = potentials_of(&m, ring, i - 1, j) - r.potentials;
        }
        const uint32_t *links = links_of(&m.links, i, j);
        vec solid[3] = {0};
        ptrdiff_t k = box->lo[2];
        if (!links && m.pushing == MIXTURE_STRESS)
            UNROLLED (int order = 1; order <= 3; order++)
                if (m.order == order) k = transport_clear(m, order, &phi, &r, k, end);
        for (; k < end; k += LANES) {
            if (all_clear(links, k, end)) {
                transport(&m, &phi, &r, k, ALL_CLEAR, solid);
            } else {
                lanes sites = lanes_at(links, k, end);
                if (!(sites.all & SOLID)) transport(&m, &phi, &r, k, sites, solid);
            }
        }
        if (links) credit_row(mine, solid);
    }
}

VECTORISED void mixture_transport(const mixture *m, const lb_array *phi, const lb_array *next,
                                  const lb_box *box, lb_tally *tally)
{
    IN_THREADS (box, part) {
        lb_tally mine = {0};
        transport_box(m, phi, next, &part, false, &mine);
        merge_tally(tally, &mine);
    }
}

/* The fluid's collision, where it shares the pass. */
typedef struct {
    const lb_kernels *kernels;
    const lb_lattice *lattice;
    lb_fluid fluid;
    lb_array force;
    lb_tally *tally;
} collision;

/* The force on plane i of a box. The inner planes take turns in two, which stay in the cache. */
INLINE lb_array passing_force(const collision *c, const lb_box *box, ptrdiff_t i)
{
    const ptrdiff_t n = i - box->lo[0];
    lb_array force = c->force;
    if (n > 2 && i < box->hi[0] - 1) force.at = row_of(&force, 2 - n % 2 - n, 0);
    return force;
}

static void collide_plane(collision *c, const lb_box *box, ptrdiff_t i)
{
    const lb_box plane = {{i, box->lo[1], box->lo[2]}, {i + 1, box->hi[1], box->hi[2]}, 1};
    c->fluid.local_force = passing_force(c, box, i);
    c->kernels->collide(c->lattice, &c->fluid, &plane, c->tally);
}

/* The potentials of each plane, the move of the plane before it, and any collision of the one before
 * that. The first and the last plane do not collide, since other threads still read their u. */
static void advance(mixture m, const lb_array *phi, const lb_array *next, const lb_box *box,
                    collision *after, lb_tally *tally)
{
    if (box->lo[0] >= box->hi[0] || box->lo[1] >= box->hi[1]) return;
    m.potentials.at = row_of(&m.potentials, MIXTURE_RING * thread_number(), 0);
    lb_tally mine = {0};
    lb_box grown = *box, owned = *box;
    for (int a = Y; a <= Z; a++) grown.lo[a]--, grown.hi[a]++;
    for (ptrdiff_t i = box->lo[0] - 1; i <= box->hi[0]; i++) {
        grown.lo[0] = i, grown.hi[0] = i + 1;
        find_potentials(&m, phi, &grown, true);
        owned.lo[0] = i - 1, owned.hi[0] = i;
        if (after) m.force = passing_force(after, box, i - 1);
        if (i > box->lo[0]) transport_box(&m, phi, next, &owned, true, &mine);
        if (after && i - 2 > box->lo[0]) collide_plane(after, box, i - 2);
    }
    merge_tally(tally, &mine);
}

VECTORISED void mixture_advance(const mixture *m, const lb_array *phi, const lb_array *next,
                                const lb_box *box, lb_tally *tally)
{
    IN_THREADS (box, part) advance(*m, phi, next, &part, NULL, tally);
}

VECTORISED void mixture_step(const mixture *m, const lb_array *phi, const lb_array *next,
                             const lb_box *box, const lb_kernels *kernels, const lb_lattice *lattice,
                             const lb_fluid *fluid, lb_tally *tally)
{
    IN_THREADS (box, part) {
        collision after = {kernels, lattice, *fluid, m->force, tally};
        advance(*m, phi, next, &part, &after, tally);
        /* No two threads may stream adjacent planes at once: see sweep.h. */
#pragma omp barrier
        if (part.lo[0] > box->lo[0]) collide_plane(&after, &part, part.lo[0]);
#pragma omp barrier
        if (part.hi[0] < box->hi[0]) collide_plane(&after, &part, part.hi[0] - 1);
    }
}
