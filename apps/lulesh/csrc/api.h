/* What Python sees of LULESH's kernels. They work on one block of zones and never communicate. */
#ifndef LULESH_API_H
#define LULESH_API_H

#include <stdint.h>

/* The first owned element of an array, and its strides in elements. x has stride 1.
 * The kernels work on whole vectors: each row must be theirs to write up to the next multiple of
 * LULESH_MAX_LANES, and a spare row must follow the last row of nodes. */
typedef struct {
    void *first;
    int64_t plane, row, component;
} lulesh_array;

enum { LULESH_MAX_LANES = 8 };

/* The components of `gas`: e, p, q, c and the relative volume v. */
enum { GAS_ENERGY, GAS_PRESSURE, GAS_VISCOSITY, GAS_SOUND, GAS_VOLUME, GAS_COMPONENTS };

/* The components of `motion`: v', omega, 1/L^2 and the three velocity jumps w_a. */
enum { MOTION_VOLUME, MOTION_DIVERGENCE, MOTION_THINNESS, MOTION_JUMP, MOTION_COMPONENTS = 6 };

/* What a cycle finds out. Each is a minimum, so one reduction combines the blocks.
 * A fault is the number of the first zone that has it, or infinity. */
enum {
    FOUND_COURANT,
    FOUND_HYDRO,
    FOUND_INVERTED,
    FOUND_VISCOUS,
    FOUND_TANGLED,
    FOUND_COMPONENTS
};

typedef struct {
    int64_t edge;              /* zones along the whole mesh */
    int64_t start[3], size[3]; /* this block's zones along x, y and z */
    double zone_mass;          /* also a zone's initial volume */
    double viscosity_limit;
    int64_t first_costly, first_costliest; /* the regions from which the repeats below apply */
    int64_t costly_repeats, costliest_repeats;
    lulesh_array position, velocity, force; /* at the nodes; components x, y, z */
    lulesh_array gas, motion;
    lulesh_array gradient[3]; /* g_a, with one ghost layer along a */
    lulesh_array region;      /* int32_t; all the others are double */
    double *found;
    int threads; /* the results have the same bits for any number */
} lulesh_block;

/* The phases of a cycle. Nodal forces are summed between blocks after the first, and the
 * gradients' ghosts are filled after the second. */
void lulesh_add_forces(const lulesh_block *block);
void lulesh_move_mesh(const lulesh_block *block, double dt);
void lulesh_update_gas(const lulesh_block *block);

/* How a cube of zones is dealt out to regions. */
typedef struct {
    int64_t edge;
    int64_t rank; /* seeds the draws and rotates the slots */
    int64_t regions;
    const int64_t *totals;      /* running totals of the slots' weights */
    const int64_t *rest_totals; /* NULL, or the totals to draw from after the last slot */
} lulesh_deal;

/* Write the regions of the cube's zones from `start` to `start + size` (x, y, z) into `out`. */
void lulesh_deal_regions(const lulesh_deal *deal, const int64_t *start, const int64_t *size,
                         const lulesh_array *out);

#endif
