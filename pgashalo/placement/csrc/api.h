/* The mapper's inner loops. Functions that return int give 0, or -1 if memory ran out. */
#ifndef PGASHALO_PLACEMENT_API_H
#define PGASHALO_PLACEMENT_API_H

#include <stdbool.h>
#include <stdint.h>

/* Compressed rows; each edge appears at both of its ends, and rows are sorted. */
typedef struct {
    int32_t vertices;
    const int64_t *start;
    const int32_t *neighbour;
    const double *weight;
} graph_t;

/* The allocated nodes. A lattice's `place` is a node's coordinates, and `period` the length of
 * each ring (for an open axis, over twice its length). A tree has no `period`; its `place` lists
 * the vertices below the root down to the node, padded with -1. Node k has the slots from
 * first_slot[k] to first_slot[k + 1]. */
typedef struct {
    int32_t nodes, axes;
    const int32_t *place;
    const int32_t *period;
    const int32_t *first_slot;
} network_t;

/* Halve the nodes and the tasks together until each task has a node. With `axes` > 0, tasks are
 * cut by planes in their `coords`; otherwise the graph alone decides. Without `mass`, each task
 * takes a slot; with it, the nodes share the tasks' mass in proportion to their slots. */
int map_by_bisection(const graph_t *graph, const network_t *network, int32_t axes,
                     const int32_t *coords, const int32_t *mass, uint64_t seed, int32_t *node_of);

/* From node `centre` outwards, give the task that talks most to placed ones its cheapest node. */
int map_greedily(const graph_t *graph, const network_t *network, int32_t centre, int32_t *node_of);

/* Try `trials` exchanges of two tasks' slots, accepting a rise r in hop-bytes with probability
 * exp(-r / T) as T falls from `hot` to `cold`. `near` lists `fan` nearby nodes for each node. */
int exchange_pairs(const graph_t *graph, const network_t *network, int32_t fan, const int32_t *near,
                   int64_t trials, double hot, double cold, uint64_t seed, int32_t *slot_of);

/* Mark each edge that is the diagonal of a triangle: the ends of both other sides have more alike
 * neighbourhoods. A box stencil without its diagonals is a star stencil. */
int mark_diagonals(const graph_t *graph, bool *diagonal);

#endif
