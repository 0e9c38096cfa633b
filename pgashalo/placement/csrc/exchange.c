/* Greedy placement, and pairwise exchange with annealing. */
#include "common.h"

enum { TEMPERATURES = 64 };

/* Rises beyond this many temperatures are refused without drawing a number. */
static const double HOPELESS = 16;

/* The hop-bytes between `task` on `node` and its placed neighbours; stops early past `enough`. */
static double cost_on(const graph_t *graph, const network_t *network, const int32_t *node_of,
                      int32_t task, int32_t node, double enough)
{
    double cost = 0;
    FOR_EDGES(e, graph, task) {
        const int32_t there = node_of[graph->neighbour[e]];
        if (there != NONE)
            cost += graph->weight[e] * hops(network, place_of(network, node), place_of(network, there));
        if (cost > enough)
            break;
    }
    return cost;
}

int map_greedily(const graph_t *graph, const network_t *network, int32_t centre, int32_t *node_of)
{
    const int32_t n = graph->vertices;
    const size_t bytes = 16 * ((size_t)n + network->nodes + 4);
    char *memory = malloc(bytes);
    if (!memory)
        return -1;
    arena_t arena = {memory, memory + bytes};
    double *pull = TAKE(&arena, double, n);
    heap_t waiting = {.key = pull};
    waiting.vertex = TAKE(&arena, int32_t, n);
    waiting.position = TAKE(&arena, int32_t, n);
    int32_t *room = TAKE(&arena, int32_t, network->nodes), open = network->nodes;
    int32_t *vacant = TAKE(&arena, int32_t, network->nodes);
    for (int32_t node = 0; node < network->nodes; node++)
        vacant[node] = node, room[node] = slots_of(network, node);
    for (int32_t task = 0; task < n; task++) {
        /* Until a neighbour is placed, the busiest task comes first; it never outranks one. */
        double bytes_in_all = 0;
        FOR_EDGES(e, graph, task)
            bytes_in_all += graph->weight[e];
        pull[task] = -1 / (1 + bytes_in_all), node_of[task] = NONE;
        heap_push(&waiting, task);
    }
    while (waiting.size) {
        const int32_t task = heap_pop(&waiting);
        double best = INFINITY;
        int32_t chosen = 0, nearest = INT32_MAX;
        for (int32_t k = 0; k < open; k++) {
            const double cost = cost_on(graph, network, node_of, task, vacant[k], best);
            if (cost > best)
                continue;
            const int32_t out = hops(network, place_of(network, centre), place_of(network, vacant[k]));
            if (cost < best || out < nearest)
                best = cost, nearest = out, chosen = k;
        }
        if (!--room[node_of[task] = vacant[chosen]])
            vacant[chosen] = vacant[--open];
        FOR_EDGES(e, graph, task) {
            const int32_t u = graph->neighbour[e];
            pull[u] = fmax(pull[u], 0) + graph->weight[e];
            heap_update(&waiting, u);
        }
    }
    free(memory);
    return 0;
}

/* The change in hop-bytes if `task` goes to `to`. Its distance to `partner` stays as it is. */
static inline double rise(const graph_t *graph, const network_t *network, const int32_t *node_of,
                          int32_t task, int32_t to, int32_t partner)
{
    const int32_t *before = place_of(network, node_of[task]), *after = place_of(network, to);
    double total = 0;
    FOR_EDGES(e, graph, task) {
        const int32_t u = graph->neighbour[e], *there = place_of(network, node_of[u]);
        if (u != partner)
            total += graph->weight[e] * (hops(network, after, there) - hops(network, before, there));
    }
    return total;
}

int exchange_pairs(const graph_t *graph, const network_t *network, int32_t fan, const int32_t *near,
                   int64_t trials, double hot, double cold, uint64_t seed, int32_t *slot_of)
{
    const int32_t n = graph->vertices, slots = network->first_slot[network->nodes];
    int32_t *node_of = malloc(((size_t)n + slots) * sizeof *node_of);
    if (!node_of)
        return -1;
    int32_t *task_in = node_of + n;
    for (int32_t slot = 0; slot < slots; slot++)
        task_in[slot] = NONE;
    for (int32_t task = 0; task < n; task++)
        task_in[slot_of[task]] = task;
    for (int32_t node = 0; node < network->nodes; node++)
        for (int32_t slot = network->first_slot[node]; slot < network->first_slot[node + 1]; slot++)
            if (task_in[slot] != NONE)
                node_of[task_in[slot]] = node;

    int32_t task = 0;
    for (int step = 0; step < TEMPERATURES; step++) {
        const double temperature = hot + (cold - hot) * step / (TEMPERATURES - 1);
        for (int64_t trial = 0; trial < trials / TEMPERATURES; trial++) {
            task = task + 1 < n ? task + 1 : 0;
            const int64_t degree = graph->start[task + 1] - graph->start[task];
            if (!degree)
                continue;
            /* Aim at a neighbour's node, or at one beside it. */
            const int32_t friend = graph->neighbour[graph->start[task] + random_below(&seed, degree)];
            const int32_t from = node_of[task];
            const int32_t to = near[(size_t)node_of[friend] * fan + random_below(&seed, fan)];
            if (to == from)
                continue;
            const int32_t slot = network->first_slot[to] + random_below(&seed, slots_of(network, to));
            const int32_t other = task_in[slot];
            double change = rise(graph, network, node_of, task, to, other);
            if (other != NONE)
                change += rise(graph, network, node_of, other, from, task);
            if (change > 0 && (change > HOPELESS * temperature
                               || random_bits(&seed) > UINT32_MAX * exp(-change / temperature)))
                continue;
            task_in[slot_of[task]] = other;
            if (other != NONE)
                slot_of[other] = slot_of[task], node_of[other] = from;
            task_in[slot] = task, slot_of[task] = slot, node_of[task] = to;
        }
    }
    free(node_of);
    return 0;
}
