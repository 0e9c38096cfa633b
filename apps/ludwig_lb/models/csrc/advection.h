/* Carrying a field with the flow, by fluxes through the faces between sites. */
#ifndef LUDWIG_LB_ADVECTION_H
#define LUDWIG_LB_ADVECTION_H
#include "apps/ludwig_lb/csrc/links.h"

/* The value on the face between `at` and `at + step`, across which the flow has `speed`. Orders 3
 * and 4 reach two sites from the face, and order 5 three. */
INLINE vec face_value(int order, const double *at, ptrdiff_t step, vec speed)
{
    const vec below = load(at), above = load(at + step);
    if (order == 2) return 0.5 * (below + above);
    const mask rising = greater(speed, splat(0.0));
    const vec upwind = choose(rising, below, above), downwind = choose(rising, above, below);
    if (order == 1) return upwind;
    const vec under = load(at - step), over = load(at + 2 * step);
    if (order == 4) return (1.0 / 16) * (9.0 * (below + above) - (under + over));
    const vec far = choose(rising, under, over);
    if (order == 3) return -0.213933 * far + 0.927865 * upwind + 0.286067 * downwind;
    const vec farthest = choose(rising, load(at - 2 * step), load(at + 3 * step));
    return 0.055453 * farthest - 0.305147 * far + 0.916054 * upwind + 0.361520 * downwind -
           0.027880 * choose(rising, over, under);
}

/* The speeds across a site's faces. Both sites of a face get the same bits. */
typedef struct {
    vec above[3], below[3];
} speeds;

INLINE speeds speeds_at(const double *at, const lb_array *u)
{
    speeds s;
    UNROLLED (int a = X; a <= Z; a++) {
        const double *across = at + a * u->component;
        s.above[a] = 0.5 * (load(across) + load(across + u->step[a]));
        s.below[a] = 0.5 * (load(across - u->step[a]) + load(across));
    }
    return s;
}

/* What leaves through the upper face on axis a, less what enters through the lower. Nothing
 * crosses a face that touches a solid. */
INLINE vec net_flux(int a, vec above, vec below, lanes sites)
{
    if (!sites.any) return above - below;
    return only(unblocked(sites, ALONG[a]), above) -
           only(unblocked(sites, opposite(ALONG[a])), below);
}

/* What the flow takes out of a site in a step. */
INLINE vec outflow(int order, const double *at, const lb_array *field, const speeds *s, lanes sites)
{
    vec loss = NOTHING;
    UNROLLED (int a = X; a <= Z; a++) {
        const ptrdiff_t step = field->step[a];
        loss += net_flux(a, s->above[a] * face_value(order, at, step, s->above[a]),
                         s->below[a] * face_value(order, at - step, step, s->below[a]), sites);
    }
    return loss;
}

#endif
