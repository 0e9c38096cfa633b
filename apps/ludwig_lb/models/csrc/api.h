/* The finite differences that all models share, each as a pass of its own. */
#ifndef LUDWIG_LB_MODELS_API_H
#define LUDWIG_LB_MODELS_API_H
#include "apps/ludwig_lb/csrc/api.h"

/* The last three lie in the plane of x and y. The last two differ only in their Laplacian. */
enum lb_stencil {
    LB_7_POINT, LB_27_POINT, LB_27_POINT_SOLID, LB_5_POINT, LB_TOMITA, LB_9_POINT
};

/* Write the gradient and then the Laplacian of one component to four of `out`. Solids are ignored. */
void lb_differentiate(enum lb_stencil, const lb_array *field, const lb_array *out, const lb_box *);

/* The slope of mu on a face: from its two sites, or the mean of their centred differences. Where
 * those reach a solid, they take the mu of the fluid site before it, or else the solid's own. */
enum lb_slope { LB_NARROW, LB_WIDE, LB_WIDE_INTO_SOLIDS };

/* How one component moves. Each array may be absent. */
typedef struct {
    int order;       /* of the advection, from 1 to 5 */
    double mobility; /* times the fall of `mu` across a face, is the diffusive flux */
    enum lb_slope slope;
    double grad_mu[3]; /* added to the slope */
    lb_array u, mu;
    lb_array noise; /* a vector at each site; a face's flux gains the mean of its two */
    lb_array links; /* of what blocks the faces */
    lb_array carry; /* what rounding has lost of each site's changes, to be added to the next */
} lb_flow;

/* At fluid sites, next = field - (net flux out of the site). */
void lb_transport(const lb_flow *, const lb_array *field, const lb_array *next, const lb_box *);

/* Write the flux through each site's upper face on x. */
void lb_flux_along_x(const lb_flow *, const lb_array *field, const lb_array *out, const lb_box *);

/* At fluid sites, add -div P to `force`. P has 6 components if it is `symmetric`, and else 9. */
void lb_stress_force(const lb_array *stress, int symmetric, const lb_array *links,
                     const lb_array *force, const lb_box *, lb_tally *);

/* At fluid sites, add -field grad mu to `force`. A solid neighbour has the site's own mu. */
void lb_potential_force(const lb_array *field, const lb_array *mu, const lb_array *links,
                        const lb_array *force, const lb_box *);

/* Add one component's values at the fluid sites to `sum`. */
void lb_add_up(const lb_array *field, const lb_array *links, const lb_box *, lb_sum *sum);

/* Every site draws once. At fluid sites, the `components` of `out` gain a matrix of `weights` times
 * the draw's first `values`, of at most ten. */
void lb_add_noise(const lb_array *generators, const double *weights, int components, int values,
                  const lb_array *links, const lb_array *out, const lb_box *);

void lb_draw_in_solids(const lb_array *generators, const lb_array *links, const lb_box *);

/* What a free energy of conserved fields works out, at each site of a box. */
typedef struct {
    lb_array differentiated, values; /* the fields; they are the same, or `values` is a step newer */
    lb_array mu, stress, energy;     /* results, each of which may be absent */
} lb_potentials;

#endif
