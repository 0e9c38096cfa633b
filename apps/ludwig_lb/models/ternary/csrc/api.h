/* What Python sees of the ternary fluid's kernel. docs/mixtures.md has the equations. */
#ifndef LUDWIG_LB_TERNARY_API_H
#define LUDWIG_LB_TERNARY_API_H
#include "apps/ludwig_lb/models/csrc/api.h"

typedef struct {
    double kappa[3], alpha;
    double surplus; /* of psi^2 in the pressure: 0, but 1.5 kappa_3 in Ludwig */
    enum lb_stencil stencil;
    lb_array links; /* absent if the stencil ignores solids */
    double step[2]; /* by which a solid neighbour's phi and psi differ from a site's */
} ternary;

/* The fields are phi and psi. */
void ternary_potentials(const ternary *, const lb_potentials *, const lb_box *);

#endif
