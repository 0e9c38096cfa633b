/* The binary fluid's finite differences: gradients, potentials, force and fluxes. */
#include "links.h"

enum { RING = 4 };

INLINE double *potentials_of(const lb_mixture *m, ptrdiff_t i, ptrdiff_t j)
{
    return row_of(&m->potentials, m->ring ? (i + RING) % RING : i, j);
}

typedef struct {
    vec phi, grad[3], laplacian;
} derivatives;

INLINE derivatives seven_point(const double *at, const lb_array *phi)
{
    derivatives d = {.phi = load(at)};
    vec sum = NOTHING;
    UNROLLED (int a = X; a <= Z; a++) {
        vec above = load(at + phi->step[a]), below = load(at - phi->step[a]);
        d.grad[a] = 0.5 * (above - below);
        sum += above + below;
    }
    d.laplacian = sum - 6.0 * d.phi;
    return d;
}

/* All 26 neighbours weigh the same, so the cube is summed by lines and planes. */
INLINE derivatives twenty_seven_point(const double *at, const lb_array *phi)
{
    vec cube = NOTHING, slope[3] = {NOTHING, NOTHING, NOTHING};
    UNROLLED (int x = -1; x <= 1; x++) {
        vec plane = NOTHING;
        UNROLLED (int y = -1; y <= 1; y++) {
            const double *centre = at + x * phi->step[X] + y * phi->step[Y];
            vec above = load(centre + phi->step[Z]), below = load(centre - phi->step[Z]);
            vec line = above + below + load(centre);
            slope[Z] += above - below;
            slope[Y] = plus(slope[Y], y, line);
            plane += line;
        }
        slope[X] = plus(slope[X], x, plane);
        cube += plane;
    }
    derivatives d = {.phi = load(at)};
    UNROLLED (int a = X; a <= Z; a++) d.grad[a] = slope[a] * (1.0 / 18);
    d.laplacian = (cube - 27.0 * d.phi) * (1.0 / 9);
    return d;
}

/* Next to a solid: first a gradient g from the fluid neighbours alone. Then the difference to a
 * solid neighbour at e is -(C (phi + e.g / 2) + H) / K. Other fluid sites keep `d`. */
INLINE derivatives beside_solids(const lb_mixture *m, const double *at, const lb_array *phi,
                                 const double *wetting, lanes sites, derivatives d)
{
    vec sum = NOTHING, slope[3] = {NOTHING, NOTHING, NOTHING}, count[3] = {0}, half_g[3];
    UNROLLED (int p = 1; p < NEIGHBOURS; p++) {
        mask open = unblocked(sites, p);
        vec difference = only(open, load(at + towards(phi, p)) - d.phi);
        sum += difference;
        UNROLLED (int a = X; a <= Z; a++) {
            slope[a] = plus(slope[a], C[p][a], difference);
            count[a] = plus(count[a], C[p][a] * C[p][a], only(open, splat(1.0)));
        }
    }
    if (wetting) {
        UNROLLED (int a = X; a <= Z; a++)
            half_g[a] = only(greater(count[a], splat(0.0)), 0.5 * slope[a] / count[a]);
        UNROLLED (int p = 1; p < NEIGHBOURS; p++) {
            const double *c = wetting + towards(&m->wetting, p), *h = c + m->wetting.component;
            vec surface = d.phi;
            UNROLLED (int a = X; a <= Z; a++) surface = plus(surface, C[p][a], half_g[a]);
            vec difference = (load(c) * surface + load(h)) * (-1.0 / m->kappa);
            difference = only(blocked(sites, p), difference);
            sum += difference;
            UNROLLED (int a = X; a <= Z; a++) slope[a] = plus(slope[a], C[p][a], difference);
        }
    }
    mask far = has_none(sites.words, ~0u), fluid = fluid_lanes(sites);
    UNROLLED (int a = X; a <= Z; a++)
        d.grad[a] = choose(far, d.grad[a], only(fluid, slope[a] * (1.0 / 18)));
    d.laplacian = choose(far, d.laplacian, only(fluid, sum * (1.0 / 9)));
    return d;
}

/* mu = A phi + B phi^3 - K lap phi
 * P = (A phi^2 / 2 + 3 B phi^4 / 4 - K phi lap phi - K |grad phi|^2 / 2) I + K grad phi grad phi */
INLINE void store_potentials(const lb_mixture *m, derivatives d, vec steepness, double *out)
{
    const ptrdiff_t next = m->potentials.component;
    vec square = d.phi * d.phi, curvature = m->kappa * d.laplacian;
    store(out, d.phi * (m->a + m->b * square) - curvature);
    if (!m->stress_force) return;
    vec pressure = square * (0.5 * m->a + 0.75 * m->b * square) - d.phi * curvature -
                   0.5 * m->kappa * steepness;
    UNROLLED (int e = 0; e < TENSOR; e++) {
        vec stress = m->kappa * d.grad[ROW[e]] * d.grad[COLUMN[e]];
        store(out = pinned(out + next), plus(stress, ROW[e] == COLUMN[e], pressure));
    }
}

INLINE void differentiate(const lb_mixture *mixture, const lb_array *field, const lb_array *out,
                          const lb_box *box, bool potentials)
{
    /* Copies, which the stores cannot alias. */
    const lb_mixture m = *mixture;
    const lb_array phi = *field;
    const ptrdiff_t end = box->hi[2];
    FOR_EACH_ROW (box, i, j) {
        const double *row = row_of(&phi, i, j), *wetting = row_of(&m.wetting, i, j);
        const uint32_t *links = m.gradient == LB_27_POINT_SOLID ? links_of(&m.links, i, j) : NULL;
        double *result = potentials ? potentials_of(&m, i, j) : row_of(out, i, j);
        for (ptrdiff_t k = box->lo[2]; k < end; k += LANES) {
            derivatives d = m.gradient == LB_7_POINT ? seven_point(row + k, &phi)
                                                     : twenty_seven_point(row + k, &phi);
            if (links && !all_clear(links, k, end)) {
                lanes sites = lanes_at(links, k, end);
                if (sites.all & SOLID)
                    d = (derivatives){.phi = d.phi};
                else
                    d = beside_solids(&m, row + k, &phi, wetting ? wetting + k : NULL, sites, d);
            }
            vec steepness = d.grad[X] * d.grad[X] + d.grad[Y] * d.grad[Y] + d.grad[Z] * d.grad[Z];
            if (potentials)
                store_potentials(&m, d, steepness, result + k);
            else
                store(result + k, steepness);
        }
    }
}

static void find_potentials(const lb_mixture *m, const lb_array *phi, const lb_box *box)
{
    differentiate(m, phi, NULL, box, true);
}

static void gradient_squared(const lb_mixture *m, const lb_array *phi, const lb_array *out,
                                    const lb_box *box)
{
    differentiate(m, phi, out, box, false);
}

/* The rows that lb_transport is working on. */
typedef struct {
    const double *phi, *potentials, *u;
    double *next, *force;
    ptrdiff_t above[3], below[3]; /* from a site's potentials to those of its neighbours */
} rows;

/* The flux of phi through the face above the site at `phi` and `u`, along axis a, across which mu
 * grows by `rise`. Both sites of a face compute the same bits, so phi is conserved. */
INLINE vec face_flux(const lb_mixture *m, int a, const double *phi, ptrdiff_t step,
                     const double *u, vec rise)
{
    vec speed = 0.5 * (load(u) + load(u + m->u.step[a]));
    vec below = load(phi), above = load(phi + step), carried;
    if (m->upwind[1] == m->upwind[2]) {
        carried = 0.5 * (below + above);
    } else {
        mask rising = greater(speed, splat(0.0));
        carried = m->upwind[0] * choose(rising, load(phi - step), load(phi + 2 * step)) +
                  m->upwind[1] * choose(rising, below, above) +
                  m->upwind[2] * choose(rising, above, below);
    }
    return speed * carried - m->mobility * (rise + m->grad_mu[a]);
}

/* Half the difference of a potential across the site. A solid neighbour has the site's value. */
INLINE vec centred(const rows *r, const double *at, int a, lanes sites)
{
    const int up = ALONG[a], down = opposite(up);
    vec above = load(at + r->above[a]), below = load(at + r->below[a]);
    if (sites.any) {
        above = choose(blocked(sites, up), load(at), above);
        below = choose(blocked(sites, down), load(at), below);
    }
    return 0.5 * (above - below);
}

INLINE void transport(const lb_mixture *m, const lb_array *field, const rows *r, ptrdiff_t k,
                      lanes sites, vec solid[3])
{
    const double *mu = r->potentials + k;
    vec phi = load(r->phi + k), loss = NOTHING, forces[3];
    UNROLLED (int a = X; a <= Z; a++) {
        const ptrdiff_t step = field->step[a];
        const double *u = r->u + k + a * m->u.component;
        vec out = face_flux(m, a, r->phi + k, step, u, load(mu + r->above[a]) - load(mu));
        vec in = face_flux(m, a, r->phi + k - step, step, u - m->u.step[a],
                           load(mu) - load(mu + r->below[a]));
        if (sites.any) {
            out = only(unblocked(sites, ALONG[a]), out);
            in = only(unblocked(sites, opposite(ALONG[a])), in);
        }
        loss += out - in;

        vec force = NOTHING;
        if (m->stress_force) {
            UNROLLED (int b = X; b <= Z; b++) {
                const double *stress = mu + (STRESS + ENTRY[a][b]) * m->potentials.component;
                force -= centred(r, stress, b, sites);
                if (sites.any)
                    solid[a] += only(blocked(sites, ALONG[b]), load(stress)) -
                                only(blocked(sites, opposite(ALONG[b])), load(stress));
            }
        } else {
            force = -phi * (centred(r, mu, a, sites) + m->grad_mu[a]);
        }
        forces[a] = force;
    }
    UNROLLED (int a = X; a <= Z; a++) store(r->force + k + a * m->force.component, forces[a]);
    store_fluid(sites, r->next + k, phi - loss);
}

/* Solid sites of `next` are left as they are. */
static void transport_box(const lb_mixture *mixture, const lb_array *field,
                                 const lb_array *next, const lb_box *box, lb_tally *tally)
{
    const lb_mixture m = *mixture;
    const lb_array phi = *field;
    const ptrdiff_t end = box->hi[2];
    vec solid[3] = {0};
    FOR_EACH_ROW (box, i, j) {
        const ptrdiff_t *step = m.potentials.step;
        rows r = {row_of(&phi, i, j), potentials_of(&m, i, j), row_of(&m.u, i, j),
                  row_of(next, i, j), row_of(&m.force, i, j),
                  {step[X], step[Y], step[Z]}, {-step[X], -step[Y], -step[Z]}};
        if (m.ring) {
            r.above[X] = potentials_of(&m, i + 1, j) - r.potentials;
            r.below[X] = potentials_of(&m, i - 1, j) - r.potentials;
        }
        const uint32_t *links = links_of(&m.links, i, j);
        for (ptrdiff_t k = box->lo[2]; k < end; k += LANES) {
            if (all_clear(links, k, end)) {
                transport(&m, &phi, &r, k, ALL_CLEAR, solid);
            } else {
                lanes sites = lanes_at(links, k, end);
                if (!(sites.all & SOLID)) transport(&m, &phi, &r, k, sites, solid);
            }
        }
    }
    for (int a = X; a <= Z; a++) tally->solid[a] += total(solid[a]);
}
