/* Distances, random numbers, a priority queue and scratch memory. */
#ifndef PGASHALO_PLACEMENT_COMMON_H
#define PGASHALO_PLACEMENT_COMMON_H

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api.h"

enum { NONE = -1 };

#define FOR_EDGES(e, graph, v) for (int64_t e = (graph)->start[v]; e < (graph)->start[(v) + 1]; e++)

static inline const int32_t *place_of(const network_t *network, int32_t node)
{
    return network->place + (size_t)node * network->axes;
}

static inline int32_t slots_of(const network_t *network, int32_t node)
{
    return network->first_slot[node + 1] - network->first_slot[node];
}

static inline int32_t hops(const network_t *network, const int32_t *a, const int32_t *b)
{
    int32_t total = 0;
    if (network->period)
        for (int k = 0; k < network->axes; k++) {
            int32_t direct = abs(a[k] - b[k]), around = network->period[k] - direct;
            total += direct < around ? direct : around;
        }
    else
        for (int k = 0; k < network->axes; k++)
            total += (a[k] != b[k]) * ((a[k] >= 0) + (b[k] >= 0));
    return total;
}

/* The high half of a 64-bit linear congruential generator, with Knuth's MMIX constants. */
static inline uint32_t random_bits(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}

static inline int32_t random_below(uint64_t *state, int64_t limit)
{
    return (int32_t)((random_bits(state) * (uint64_t)limit) >> 32);
}

/* A stack of scratch memory. It is passed by value, so returning releases what a call took. */
typedef struct {
    char *next, *end;
} arena_t;

static inline void *take_bytes(arena_t *arena, size_t bytes)
{
    void *taken = arena->next;
    arena->next += (bytes + 7) / 8 * 8;
    return taken;
}

#define TAKE(arena, type, count) ((type *)take_bytes(arena, sizeof(type) * (size_t)(count)))

/* A binary heap of vertices, the largest `key` first. `position` is NONE for those outside. */
typedef struct {
    int32_t size, *vertex, *position;
    const double *key;
} heap_t;

/* Put `v` where its key belongs, starting from the hole at `at`. */
static inline void heap_sift(heap_t *heap, int32_t v, int32_t at)
{
    const double *key = heap->key;
    for (;;) {
        int32_t next = (at - 1) / 2;
        if (at == 0 || key[heap->vertex[next]] >= key[v]) {
            next = 2 * at + 1;
            if (next + 1 < heap->size && key[heap->vertex[next + 1]] > key[heap->vertex[next]])
                next++;
            if (next >= heap->size || key[heap->vertex[next]] <= key[v])
                break;
        }
        heap->vertex[at] = heap->vertex[next];
        heap->position[heap->vertex[at]] = at;
        at = next;
    }
    heap->vertex[at] = v;
    heap->position[v] = at;
}

static inline void heap_push(heap_t *heap, int32_t v)
{
    heap_sift(heap, v, heap->size++);
}

static inline void heap_update(heap_t *heap, int32_t v)
{
    if (heap->position[v] != NONE)
        heap_sift(heap, v, heap->position[v]);
}

static inline int32_t heap_pop(heap_t *heap)
{
    int32_t top = heap->vertex[0];
    if (--heap->size)
        heap_sift(heap, heap->vertex[heap->size], 0);
    heap->position[top] = NONE;
    return top;
}

/* A graph to cut in two. A cut costs its edges' weights, plus `bias` for each vertex on side 1.
 * Side 0 is to hold `target` of the vertices' `mass`. */
typedef struct {
    graph_t graph;
    const int32_t *mass;
    const double *bias;
    int32_t target;
} halving_t;

/* The scratch bytes that are enough for one level of a halving. */
static inline size_t level_bytes(const graph_t *graph)
{
    return 64 * ((size_t)graph->vertices + 8) + 12 * (size_t)graph->start[graph->vertices];
}

double cut_cost(const halving_t *problem, const uint8_t *side);
void refine_cut(const halving_t *problem, uint8_t *side, arena_t arena);
void find_cut(const halving_t *problem, uint8_t *side, uint64_t *random, arena_t arena);

#endif
