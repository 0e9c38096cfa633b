/* What Python sees of the surfactant's kernel. docs/mixtures.md has the equations. */
#ifndef LUDWIG_LB_SURFACTANT_API_H
#define LUDWIG_LB_SURFACTANT_API_H
#include "apps/ludwig_lb/models/csrc/api.h"

typedef struct {
    double a, b, kappa, theta, epsilon, beta, w;
    double tension; /* of |grad phi|^2 in the pressure: -kappa / 2, but Ludwig's sign is wrong */
    enum lb_stencil stencil;
    lb_array links; /* absent if the stencil ignores solids */
} surfactant;

/* The fields are phi and psi. */
void surfactant_potentials(const surfactant *, const lb_potentials *, const lb_box *);

#endif
