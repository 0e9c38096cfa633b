/* The populations that are about to cross a Lees-Edwards plane. */
#ifndef LUDWIG_LB_SHEAR_API_H
#define LUDWIG_LB_SHEAR_API_H
#include "apps/ludwig_lb/csrc/api.h"

enum { SHEAR_CROSSING = 5 };

/* A layer beside a plane, between its sweep and the exchange. */
typedef struct {
    lb_box box;
    int side;          /* 1 if the plane lies above the layer, and -1 if below */
    lb_array moments;  /* as `moments` finds them then: rho and -j */
    lb_array crossing; /* SHEAR_CROSSING components */
} shear_layer;

/* Fill `crossing`, for the frame beyond the plane. The one above moves along y at `speed`. */
void shear_leave(const lb_lattice *, const shear_layer *, double speed);

/* Put `crossing` back. If that changes what hits a wall, `tally` is put right. */
void shear_enter(const lb_lattice *, const shear_layer *, lb_tally *tally);

#endif
