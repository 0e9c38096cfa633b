/* The phases of a cycle. */
#include "simd.h"

#include "zone.h"

#include "forces.h"
#include "motion.h"

#include "gas.h"

VECTORISED void lulesh_add_forces(const lulesh_block *block) { add_forces(block); }
VECTORISED void lulesh_move_mesh(const lulesh_block *block, double dt) { move_mesh(block, dt); }
VECTORISED void lulesh_update_gas(const lulesh_block *block) { update_gas(block); }
