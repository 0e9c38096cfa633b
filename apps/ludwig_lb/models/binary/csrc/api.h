/* What Python sees of the binary fluid's kernels. */
#ifndef LUDWIG_LB_BINARY_API_H
#define LUDWIG_LB_BINARY_API_H
#include "apps/ludwig_lb/models/csrc/api.h"

enum mixture_force { MIXTURE_NO_FORCE, MIXTURE_STRESS, MIXTURE_GRAD_MU };
enum { MIXTURE_RING = 4 }; /* planes of potentials, enough if each is used as soon as it is known */

typedef struct {
    double a, b, kappa, mobility;
    enum lb_stencil gradient;
    int order;                  /* of the advection */
    enum mixture_force pushing; /* -div P, or -phi grad mu */
    int with_stress;            /* whether P is wanted */
    double grad_mu[3];          /* an imposed gradient */
    lb_array links;             /* with the corners; absent if nothing is solid */
    lb_array wetting;           /* C and H of the solid sites; absent if they are all 0 */
    lb_array potentials;        /* mu, then the stress P as xx, yy, zz, xy, xz, yz */
    lb_array newer;             /* if present, the phi that goes with the derivatives */
    lb_array u, force;
} mixture;

/* Fill `potentials` from phi. */
void mixture_potentials(const mixture *, const lb_array *phi, const lb_box *);

/* Write |grad phi|^2. */
void mixture_steepness(const mixture *, const lb_array *phi, const lb_array *out, const lb_box *);

/* Fill `force`, and write phi after one step of the Cahn-Hilliard equation to the fluid sites of
 * `next`. */
void mixture_transport(const mixture *, const lb_array *phi, const lb_array *next, const lb_box *,
                       lb_tally *);

/* mixture_potentials and mixture_transport in one pass. `potentials` has only a ring of planes for
 * each thread, which stays in its cache. */
void mixture_advance(const mixture *, const lb_array *phi, const lb_array *next, const lb_box *,
                     lb_tally *);

/* mixture_advance, and in the same pass the collision of all but the box's first and last plane,
 * which alone keep their `force`. The box has at least four planes for each thread. */
void mixture_step(const mixture *, const lb_array *phi, const lb_array *next, const lb_box *,
                  const lb_kernels *, const lb_lattice *, const lb_fluid *, lb_tally *);

#endif
