/* Multilevel graph bisection: contract heavy edges, cut the small graph, refine on the way back. */
#include "common.h"

enum {
    COARSEST = 24,  /* vertices at which contraction stops */
    SEEDS = 4,      /* cuts grown on the coarsest graph */
    PATIENCE = 48,  /* moves without a gain that end a pass */
    MOST_PASSES = 6,
};

double cut_cost(const halving_t *problem, const uint8_t *side)
{
    const graph_t *graph = &problem->graph;
    double cost = 0;
    for (int32_t v = 0; v < graph->vertices; v++)
        if (side[v]) {
            cost += problem->bias[v];
            FOR_EDGES(e, graph, v)
                cost += side[graph->neighbour[e]] ? 0 : graph->weight[e];
        }
    return cost;
}

/* One Fiduccia-Mattheyses pass: move the best vertex off the heavier side again and again, then
 * go back to the cheapest balanced state. Says whether anything changed. */
static bool refine_once(const halving_t *problem, uint8_t *side, arena_t arena)
{
    const graph_t *graph = &problem->graph;
    const int32_t n = graph->vertices;
    double *gain = TAKE(&arena, double, n);
    int32_t *position = TAKE(&arena, int32_t, n), *moved = TAKE(&arena, int32_t, n);
    heap_t heaps[2];
    for (int s = 0; s < 2; s++)
        heaps[s] = (heap_t){0, TAKE(&arena, int32_t, n), position, gain};

    int32_t excess = -problem->target, slack = 0;
    for (int32_t v = 0; v < n; v++) {
        gain[v] = side[v] ? problem->bias[v] : -problem->bias[v];
        FOR_EDGES(e, graph, v)
            gain[v] += side[graph->neighbour[e]] == side[v] ? -graph->weight[e] : graph->weight[e];
        heap_push(&heaps[side[v]], v);
        excess += side[v] ? 0 : problem->mass[v];
        slack = problem->mass[v] - 1 > slack ? problem->mass[v] - 1 : slack;
    }

    double gained = 0, best = abs(excess) <= slack ? 0 : -INFINITY;
    int32_t moves = 0, kept = 0;
    while (best == -INFINITY || moves - kept < PATIENCE + n / 32) {
        int from = excess < 0;
        if (abs(excess) <= slack / 2 && heaps[0].size && heaps[1].size)
            from = gain[heaps[1].vertex[0]] > gain[heaps[0].vertex[0]];
        if (!heaps[from].size)
            break;
        int32_t v = moved[moves++] = heap_pop(&heaps[from]);
        side[v] = !from;
        excess += from ? problem->mass[v] : -problem->mass[v];
        gained += gain[v];
        FOR_EDGES(e, graph, v) {
            int32_t u = graph->neighbour[e];
            gain[u] += side[u] == from ? 2 * graph->weight[e] : -2 * graph->weight[e];
            heap_update(&heaps[side[u]], u);
        }
        if (abs(excess) <= slack && gained > best)
            best = gained, kept = moves;
    }
    while (moves > kept)
        side[moved[--moves]] ^= 1;
    return kept > 0;
}

void refine_cut(const halving_t *problem, uint8_t *side, arena_t arena)
{
    for (int pass = 0; pass < MOST_PASSES && refine_once(problem, side, arena); pass++) {}
}

/* Refining a cut with a single vertex on one side grows a region around that vertex. */
static void grow_cut(const halving_t *problem, uint8_t *side, uint64_t *random, arena_t arena)
{
    const int32_t n = problem->graph.vertices;
    uint8_t *trial = TAKE(&arena, uint8_t, n);
    double best = INFINITY;
    for (int seed = 0; seed < SEEDS; seed++) {
        memset(trial, seed % 2, n);
        trial[random_below(random, n)] ^= 1;
        refine_cut(problem, trial, arena);
        double cost = cut_cost(problem, trial);
        if (seed == 0 || cost < best)
            best = cost, memcpy(side, trial, n);
    }
}

/* In random order, pair each vertex with the free neighbour that it is most tightly bound to. */
static void match(const halving_t *problem, int32_t *mate, uint64_t *random, arena_t arena)
{
    const graph_t *graph = &problem->graph;
    int32_t *order = TAKE(&arena, int32_t, graph->vertices);
    for (int32_t v = 0; v < graph->vertices; v++) {
        int32_t other = random_below(random, v + 1);
        order[v] = other == v ? v : order[other];
        order[other] = v;
        mate[v] = NONE;
    }
    for (int32_t k = 0; k < graph->vertices; k++) {
        int32_t v = order[k], partner = v;
        if (mate[v] != NONE)
            continue;
        double tightest = 0;
        FOR_EDGES(e, graph, v) {
            int32_t u = graph->neighbour[e];
            if (mate[u] == NONE && graph->weight[e] > tightest * problem->mass[u])
                tightest = graph->weight[e] / problem->mass[u], partner = u;
        }
        mate[v] = partner, mate[partner] = v;
    }
}

/* The problem in which each pair is one vertex, numbered by `coarse`. */
static halving_t contract(const halving_t *fine, const int32_t *mate, const int32_t *coarse,
                          int32_t n, arena_t *arena)
{
    const graph_t *graph = &fine->graph;
    int64_t *start = TAKE(arena, int64_t, n + 1), edges = 0;
    int32_t *neighbour = TAKE(arena, int32_t, graph->start[graph->vertices]);
    double *weight = TAKE(arena, double, graph->start[graph->vertices]);
    int32_t *mass = TAKE(arena, int32_t, n);
    double *bias = TAKE(arena, double, n);
    int64_t *latest = TAKE(arena, int64_t, n); /* the last edge made to each vertex */
    for (int32_t c = 0; c < n; c++)
        mass[c] = 0, bias[c] = 0, latest[c] = NONE;
    for (int32_t v = 0; v < graph->vertices; v++) {
        if (mate[v] < v)
            continue;
        const int32_t c = coarse[v], pair[2] = {v, mate[v]};
        start[c] = edges;
        for (int k = 0; k < 1 + (mate[v] != v); k++) {
            mass[c] += fine->mass[pair[k]];
            bias[c] += fine->bias[pair[k]];
            FOR_EDGES(e, graph, pair[k]) {
                int32_t other = coarse[graph->neighbour[e]];
                if (other == c)
                    continue;
                if (latest[other] < start[c])
                    latest[other] = edges, neighbour[edges] = other, weight[edges++] = 0;
                weight[latest[other]] += graph->weight[e];
            }
        }
    }
    start[n] = edges;
    return (halving_t){{n, start, neighbour, weight}, mass, bias, fine->target};
}

void find_cut(const halving_t *problem, uint8_t *side, uint64_t *random, arena_t arena)
{
    const int32_t n = problem->graph.vertices;
    if (n <= COARSEST || (size_t)(arena.end - arena.next) < 3 * level_bytes(&problem->graph)) {
        grow_cut(problem, side, random, arena);
        return;
    }
    int32_t *mate = TAKE(&arena, int32_t, n), *coarse = TAKE(&arena, int32_t, n), pairs = 0;
    match(problem, mate, random, arena);
    for (int32_t v = 0; v < n; v++)
        coarse[v] = mate[v] < v ? coarse[mate[v]] : pairs++;
    if (pairs > n - n / 8) {
        grow_cut(problem, side, random, arena);
        return;
    }
    halving_t smaller = contract(problem, mate, coarse, pairs, &arena);
    uint8_t *coarse_side = TAKE(&arena, uint8_t, pairs);
    find_cut(&smaller, coarse_side, random, arena);
    for (int32_t v = 0; v < n; v++)
        side[v] = coarse_side[coarse[v]];
    refine_cut(problem, side, arena);
}
