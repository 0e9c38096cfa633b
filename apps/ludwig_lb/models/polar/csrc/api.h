/* What Python sees of the polar fluid's kernels. */
#ifndef LUDWIG_LB_POLAR_API_H
#define LUDWIG_LB_POLAR_API_H
#include "apps/ludwig_lb/models/csrc/api.h"

typedef struct {
    double a, b, k, zeta, alignment, mobility, swim;
    enum lb_stencil stencil;
    int order; /* of the advection */
    lb_array u;
    lb_array links; /* absent if nothing stops p */
} polar_fluid;

/* Write the nine entries of the pressure tensor. */
void polar_stress(const polar_fluid *, const lb_array *p, const lb_array *stress, const lb_box *);

/* Write p after one step to the fluid sites of `next`. */
void polar_advance(const polar_fluid *, const lb_array *p, const lb_array *next, const lb_box *,
                   lb_tally *);

/* Write |grad p|^2. */
void polar_steepness(const polar_fluid *, const lb_array *p, const lb_array *out, const lb_box *);

#endif
