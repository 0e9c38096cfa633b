/* What the kernels that fill an lb_potentials share. */
#ifndef LUDWIG_LB_POTENTIALS_H
#define LUDWIG_LB_POTENTIALS_H
#include "apps/ludwig_lb/csrc/threads.h"
#include "stencils.h"

/* A vector of sites: in row (i, j), from k on. */
typedef struct {
    ptrdiff_t i, j, k;
} place;

#define FOR_EACH_VECTOR(box, at)                                                                   \
    FOR_EACH_ROW (box, at##_i, at##_j)                                                             \
        for (place at = {at##_i, at##_j, (box)->lo[2]}; at.k < (box)->hi[2]; at.k += LANES)

INLINE double *entry_at(const lb_array *array, place at, int component)
{
    return (double *)array->at + row_start(array, at.i, at.j) + at.k + component * array->component;
}

INLINE vec dot(const vec a[3], const vec b[3]) { return a[X] * b[X] + a[Y] * b[Y] + a[Z] * b[Z]; }

/* By the 9-point or the 27-point stencil, if each solid neighbour differs by `step` from the site. */
INLINE derivatives with_steps_to_solids(enum lb_stencil stencil, const double *at,
                                        const lb_array *field, double step, lanes sites)
{
    derivatives d = {.value = load(at)};
    UNROLLED (int p = 1; p < NEIGHBOURS; p++) {
        if (stencil == LB_9_POINT && C[p][Z]) continue;
        const double weight = stencil != LB_9_POINT ? 1.0 / 18 : speed2(p) == 1 ? 1.0 / 3 : 1.0 / 12;
        const vec difference = load(at + towards(field, p)) - d.value;
        const vec term = weight * choose(blocked(sites, p), splat(step), difference);
        UNROLLED (int a = X; a <= Z; a++) d.grad[a] = plus(d.grad[a], C[p][a], term);
        d.laplacian += 2.0 * term;
    }
    return d;
}

/* The derivatives of a component, with its newest value. Solids count if there are `links`, and
 * have no derivatives themselves. */
INLINE derivatives derivatives_for(const lb_potentials *job, int component, enum lb_stencil stencil,
                                   const lb_array *links, double step, place at)
{
    const double *field = entry_at(&job->differentiated, at, component);
    derivatives d = derivatives_at(stencil, field, &job->differentiated);
    const lanes sites = links->at ? lanes_of(links_of(links, at.i, at.j) + at.k) : ALL_CLEAR;
    if (sites.any) {
        const derivatives near =
            with_steps_to_solids(stencil, field, &job->differentiated, step, sites);
        const mask far = has_none(sites.words, ~0u), fluid = fluid_lanes(sites);
        UNROLLED (int a = X; a <= Z; a++) d.grad[a] = choose(far, d.grad[a], only(fluid, near.grad[a]));
        d.laplacian = choose(far, d.laplacian, only(fluid, near.laplacian));
    }
    d.value = load(entry_at(&job->values, at, component));
    return d;
}

#endif
