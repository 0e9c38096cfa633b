/* What Python sees of the coupling between a composition phi and a liquid crystal's Q. */
#ifndef LUDWIG_LB_LC_DROPLET_API_H
#define LUDWIG_LB_LC_DROPLET_API_H
#include "apps/ludwig_lb/models/csrc/api.h"

typedef struct {
    enum lb_stencil stencil; /* phi's */
    double kappa;            /* phi's, for wetting */
    double ordering, w;      /* A0 delta, and the anchoring at the interface */
    lb_array links, wetting; /* as the binary fluid has them */
    lb_array gradient;
} lc_interface;

/* Write grad phi to `gradient`. With `q` and `mu`, that must hold div Q beforehand, and mu gains
 *
 *     A0 delta [-tr Q^2 / 6 - tr Q^3 / 3 + (tr Q^2)^2 / 4] - 2 W (grad phi.div Q + Q:grad grad phi) */
void lc_couple(const lc_interface *, const lb_array *phi, const lb_array *q, const lb_array *mu,
               const lb_box *);

#endif
