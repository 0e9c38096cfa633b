/* The phases of a cycle. A block's threads share it out by planes of zones.
 *
 * A node's force is summed by one thread, in the order of a single thread's loop, and all else that
 * they combine is a minimum. So the number of threads changes no bit. */
#include "simd.h"

#include "zone.h"

#include "team.h"

#include "forces.h"
#include "motion.h"

#include "gas.h"

VECTORISED void lulesh_add_forces(const lulesh_block *block) {
    block->found[FOUND_TANGLED] = INFINITY;
#pragma omp parallel num_threads(team_size(block))
    add_forces(block, my_planes(block));
}

VECTORISED void lulesh_move_mesh(const lulesh_block *block, double dt) {
    block->found[FOUND_INVERTED] = INFINITY;
#pragma omp parallel num_threads(team_size(block))
    move_mesh(block, my_planes(block), dt);
}

VECTORISED void lulesh_update_gas(const lulesh_block *block) {
    block->found[FOUND_COURANT] = block->found[FOUND_HYDRO] = block->found[FOUND_VISCOUS] = INFINITY;
#pragma omp parallel num_threads(team_size(block))
    update_gas(block);
}
