/* What a liquid crystal adds to the chemical potential of an emulsion. */
#include "api.h"
#include "apps/ludwig_lb/csrc/threads.h"
#include "apps/ludwig_lb/models/csrc/stencils.h"
#include "apps/ludwig_lb/models/liquid_crystal/csrc/tensors.h"

/* phi on the cube around a site, by the neighbour's x, y and z from 0 to 2. */
typedef struct {
    vec at[27];
} cube;

static const int STRIDE[3] = {9, 3, 1};
enum { CENTRE = 13 };

/* A solid neighbour has the site's own value. */
INLINE cube cube_at(const double *at, const lb_array *phi, lanes sites)
{
    cube c;
    UNROLLED (int p = 0; p < NEIGHBOURS; p++) {
        vec value = load(at + towards(phi, p));
        if (p && sites.any) value = choose(blocked(sites, p), load(at), value);
        c.at[CENTRE + C[p][X] * STRIDE[X] + C[p][Y] * STRIDE[Y] + C[p][Z] * STRIDE[Z]] = value;
    }
    return c;
}

INLINE vec along(const vec *at, int a) { return (at[a] + at[-a]) - 2.0 * at[0]; }

INLINE vec across(const vec *at, int a, int b)
{
    return 0.25 * ((at[a + b] + at[-a - b]) - (at[a - b] + at[b - a]));
}

/* If `wide`, each second difference is averaged over those beside it. */
INLINE matrix curvature(const cube *phi, bool wide)
{
    const vec *at = phi->at + CENTRE;
    matrix m;
    AXES (i) {
        const int j = (i + 1) % 3, a = STRIDE[i], b = STRIDE[j], c = STRIDE[(i + 2) % 3];
        vec straight = along(at, a), mixed = across(at, a, b);
        if (wide) {
            straight += (along(at + b, a) + along(at - b, a)) + (along(at + c, a) + along(at - c, a));
            straight *= 1.0 / 5;
            mixed = (mixed + (across(at + c, a, b) + across(at - c, a, b))) * (1.0 / 3);
        }
        m.m[i][i] = straight;
        m.m[i][j] = m.m[j][i] = mixed;
    }
    return m;
}

static void couple(lc_interface c, lb_array phi, const lb_array *q, const lb_array *mu,
                   const lb_box *box)
{
    const bool wide = c.stencil == LB_27_POINT || c.stencil == LB_27_POINT_SOLID;
    if (c.stencil != LB_7_POINT && !wide) phi.step[Z] = 0;
    FOR_EACH_ROW (box, i, j) {
        const double *row = row_of(&phi, i, j), *wetting = row_of(&c.wetting, i, j);
        const uint32_t *links = c.stencil == LB_27_POINT_SOLID ? links_of(&c.links, i, j) : NULL;
        double *slope = row_of(&c.gradient, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const lanes sites = links ? lanes_of(links + k) : ALL_CLEAR;
            derivatives d = derivatives_at(c.stencil, row + k, &phi);
            if (sites.any)
                d = beside_solids(row + k, &phi, wetting ? wetting + k : NULL, &c.wetting, c.kappa,
                                  sites, d);
            vec divergence[3], order[FIVE];
            AXES (a) {
                divergence[a] = load(slope + k + a * c.gradient.component);
                store(slope + k + a * c.gradient.component, d.grad[a]);
            }
            if (!mu) continue;
            ENTRIES (e) order[e] = load(row_of(q, i, j) + k + e * q->component);
            const cube around = cube_at(row + k, &phi, sites);
            const matrix t = whole(order), square = product(&t, &t), bent = curvature(&around, wide);
            double *potential = row_of(mu, i, j) + k;
            store(potential, load(potential) + c.ordering * ordering_energy(order, &square) -
                                 2.0 * c.w * (inner(d.grad, divergence) + contracted(&bent, order)));
        }
    }
}

VECTORISED void lc_couple(const lc_interface *c, const lb_array *phi, const lb_array *q,
                          const lb_array *mu, const lb_box *box)
{
    IN_THREADS (box, part) couple(*c, *phi, q, mu, &part);
}
