/* What Python sees of the smectic's kernels. docs/mixtures.md has the equations. */
#ifndef LUDWIG_LB_BRAZOVSKII_API_H
#define LUDWIG_LB_BRAZOVSKII_API_H
#include "apps/ludwig_lb/models/csrc/api.h"

typedef struct {
    double a, b, kappa, c;
    double tension; /* of |grad phi|^2 in the pressure: -kappa / 2, but Ludwig's sign is wrong */
    enum lb_stencil stencil;
    lb_array laplacian; /* of phi, a layer further out than mu or the stress is wanted */
} smectic;

/* Fill `laplacian`. */
void smectic_curvature(const smectic *, const lb_array *phi, const lb_box *);

void smectic_potentials(const smectic *, const lb_potentials *, const lb_box *);

#endif
