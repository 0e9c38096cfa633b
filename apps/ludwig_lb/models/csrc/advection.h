/* Carrying a field with the flow, by fluxes through the faces between sites. */
#ifndef LUDWIG_LB_ADVECTION_H
#define LUDWIG_LB_ADVECTION_H
#include "apps/ludwig_lb/csrc/links.h"

/* For orders 1 to 4, the weights in a face's value of the four sites in line, from upwind. */
static const double IN_LINE[5][4] = {
    [1] = {0.0, 1.0, 0.0, 0.0},
    [2] = {0.0, 0.5, 0.5, 0.0},
    [3] = {-0.213933, 0.927865, 0.286067, 0.0},
    [4] = {-1.0 / 16, 9.0 / 16, 9.0 / 16, -1.0 / 16},
};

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
    if (order == 3) return IN_LINE[3][0] * far + IN_LINE[3][1] * upwind + IN_LINE[3][2] * downwind;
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
        const double *across = at = pinned((double *)at + (a ? u->component : 0));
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

/* The flux through a face, as weights of the four sites in line. */
INLINE void flux_weights(int order, vec speed, vec weights[4])
{
    const double *w = IN_LINE[order];
    const vec rising = most(speed, splat(0.0)), falling = speed - rising;
    UNROLLED (int n = 0; n < 4; n++)
        weights[n] = w[n] == w[3 - n] ? w[n] * speed
                     : w[3 - n] == 0.0 ? w[n] * rising
                     : w[n] == 0.0     ? w[3 - n] * falling
                                       : w[n] * rising + w[3 - n] * falling;
}

/* Take the outflow from each of `count` components, for a constant order of up to 4. The components
 * share their weights, which saves half of the work; but the two sites of a face round its flux
 * differently. */
INLINE void lose_outflows(int order, const double *at, const lb_array *field, const speeds *s,
                          lanes sites, int count, vec *values)
{
    UNROLLED (int a = X; a <= Z; a++) {
        const ptrdiff_t step = field->step[a];
        if (a == Z && !step) continue;
        vec out[4], in[4], w[5];
        flux_weights(order, sites.any ? only(unblocked(sites, ALONG[a]), s->above[a]) : s->above[a], out);
        flux_weights(order, sites.any ? only(unblocked(sites, opposite(ALONG[a])), s->below[a]) : s->below[a], in);
        UNROLLED (int n = 0; n < 5; n++) {
            const bool leaves = order > 2 ? n > 0 : n == 2 || n == 3;
            const bool enters = order > 2 ? n < 4 : n == 1 || n == 2;
            w[n] = (leaves ? out[n - 1] : NOTHING) - (enters ? in[n] : splat(0.0));
        }
        const double *site = pinned((double *)at);
        UNROLLED (int c = 0; c < count; c++, site = pinned((double *)site + field->component)) {
            vec loss = w[2] * load(site) + (w[1] * load(site - step) + w[3] * load(site + step));
            if (order > 2) loss += w[0] * load(site - 2 * step) + w[4] * load(site + 2 * step);
            values[c] -= loss;
        }
    }
}

#endif
