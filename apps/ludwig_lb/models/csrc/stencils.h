/* The gradient and the Laplacian of one component of a field. */
#ifndef LUDWIG_LB_STENCILS_H
#define LUDWIG_LB_STENCILS_H
#include "api.h"
#include "apps/ludwig_lb/csrc/links.h"

typedef struct {
    vec value, grad[3], laplacian;
} derivatives;

INLINE derivatives seven_point(const double *at, const lb_array *field)
{
    derivatives d = {.value = load(at)};
    vec sum = NOTHING;
    UNROLLED (int a = X; a <= Z; a++) {
        vec above = load(at + field->step[a]), below = load(at - field->step[a]);
        d.grad[a] = 0.5 * (above - below);
        sum += above + below;
    }
    d.laplacian = sum - 6.0 * d.value;
    return d;
}

/* All 26 neighbours weigh the same, so the cube is summed by its three layers across z. A kernel
 * that goes along a row can use each layer three times. */
typedef struct {
    vec sum, slope[2];
} layer_sums;

INLINE layer_sums layer_at(const double *at, const lb_array *field)
{
    layer_sums layer = {NOTHING, {NOTHING, NOTHING}};
    UNROLLED (int x = -1; x <= 1; x++) {
        const double *centre = at + x * field->step[X];
        const vec above = load(centre + field->step[Y]), below = load(centre - field->step[Y]);
        const vec line = above + below + load(centre);
        layer.slope[X] = plus(layer.slope[X], x, line);
        layer.slope[Y] += above - below;
        layer.sum += line;
    }
    return layer;
}

INLINE derivatives of_layers(vec value, layer_sums below, layer_sums here, layer_sums above)
{
    derivatives d = {.value = value, .grad[Z] = (above.sum - below.sum) * (1.0 / 18)};
    UNROLLED (int a = X; a <= Y; a++)
        d.grad[a] = (above.slope[a] + below.slope[a] + here.slope[a]) * (1.0 / 18);
    d.laplacian = (above.sum + below.sum + here.sum - 27.0 * value) * (1.0 / 9);
    return d;
}

INLINE derivatives twenty_seven_point(const double *at, const lb_array *field)
{
    const ptrdiff_t z = field->step[Z];
    return of_layers(load(at), layer_at(at - z, field), layer_at(at, field), layer_at(at + z, field));
}

/* In the plane of x and y, with these weights for the axis and for the diagonal neighbours. */
INLINE derivatives nine_point(const double *at, const lb_array *field, const double slope[2],
                              const double curvature[2])
{
    const ptrdiff_t x = field->step[X], y = field->step[Y];
    const vec east = load(at + x), west = load(at - x), north = load(at + y), south = load(at - y);
    derivatives d = {.value = load(at), .grad = {slope[0] * (east - west), slope[0] * (north - south)}};
    d.laplacian = curvature[0] * ((east + west) + (north + south) - 4.0 * d.value);
    if (slope[1] == 0.0) return d;
    const vec ne = load(at + x + y), se = load(at + x - y);
    const vec nw = load(at - x + y), sw = load(at - x - y);
    d.grad[X] += slope[1] * ((ne - sw) + (se - nw));
    d.grad[Y] += slope[1] * ((ne - sw) - (se - nw));
    d.laplacian += curvature[1] * ((ne + sw) + (se + nw) - 4.0 * d.value);
    return d;
}

/* By any stencil, as if all neighbours were fluid. */
INLINE derivatives derivatives_at(enum lb_stencil stencil, const double *at, const lb_array *field)
{
    static const double AXES[2] = {0.5, 0.0}, ISOTROPIC[2] = {1.0 / 3, 1.0 / 12};
    switch (stencil) {
    case LB_7_POINT: return seven_point(at, field);
    case LB_5_POINT: return nine_point(at, field, AXES, (double[]){1.0, 0.0});
    case LB_TOMITA: return nine_point(at, field, ISOTROPIC, (double[]){0.5, 0.25});
    case LB_9_POINT: return nine_point(at, field, ISOTROPIC, (double[]){2.0 / 3, 1.0 / 6});
    default: return twenty_seven_point(at, field);
    }
}

/* Next to a solid: first a gradient g from the fluid neighbours alone. Then the difference to a
 * solid neighbour at e is -(C (phi + e.g / 2) + H) / K, or 0 if `wetting`, the site's place in the
 * array `wet` of C and H, is NULL. Other fluid sites keep `d`. */
INLINE derivatives beside_solids(const double *at, const lb_array *field, const double *wetting,
                                 const lb_array *wet, double kappa, lanes sites, derivatives d)
{
    vec sum = NOTHING, slope[3] = {NOTHING, NOTHING, NOTHING}, count[3] = {0}, half_g[3];
    UNROLLED (int p = 1; p < NEIGHBOURS; p++) {
        mask open = unblocked(sites, p);
        vec difference = only(open, load(at + towards(field, p)) - d.value);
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
            const double *c = wetting + towards(wet, p), *h = c + wet->component;
            vec surface = d.value;
            UNROLLED (int a = X; a <= Z; a++) surface = plus(surface, C[p][a], half_g[a]);
            vec difference = (load(c) * surface + load(h)) * (-1.0 / kappa);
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

#endif
