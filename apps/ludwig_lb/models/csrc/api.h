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

/* How one component moves. */
typedef struct {
    int order;       /* of the advection, from 1 to 5 */
    double mobility; /* times the fall of `mu` across a face, is the diffusive flux */
    lb_array u, mu;  /* either may be absent */
    lb_array links;  /* absent if nothing blocks a face */
} lb_flow;

/* At fluid sites, next = field - (net flux out of the site). */
void lb_transport(const lb_flow *, const lb_array *field, const lb_array *next, const lb_box *);

/* At fluid sites, add -div P to `force`. P has 6 components if it is `symmetric`, and else 9. */
void lb_stress_force(const lb_array *stress, int symmetric, const lb_array *links,
                     const lb_array *force, const lb_box *, lb_tally *);

/* At fluid sites, add -field grad mu to `force`. A solid neighbour has the site's own mu. */
void lb_potential_force(const lb_array *field, const lb_array *mu, const lb_array *links,
                        const lb_array *force, const lb_box *);

#endif
