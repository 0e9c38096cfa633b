/* Dual recursive bisection. All the domains of a level are cut before any of the next, so that
 * each cut can lean towards where its tasks' other neighbours have gone. */
#include "common.h"

enum {
    SWEEPS = 2,          /* the second cuts each domain again, knowing all the others' cuts */
    LARGE = 256,         /* tasks from which a domain is worth several attempts */
    ATTEMPTS = 3,
    SCRATCH_LEVELS = 12,
};

/* Ranges of the mapper's `nodes` and `tasks`; the halves are domains `half` and `half` + 1. */
typedef struct {
    int32_t first_node, nodes, slots, first_task, tasks, half;
} domain_t;

typedef struct {
    const graph_t *graph;
    const network_t *network;
    int32_t axes;
    const int32_t *coords, *mass;
    int32_t *nodes, *tasks, *domain_of, *local, domains;
    domain_t *domain;
    double *centre;
    uint64_t random;
} mapper_t;

typedef struct {
    int64_t key;
    int32_t item;
} keyed_t;

static int by_key(const void *left, const void *right)
{
    const keyed_t *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->item - b->item;
}

static int32_t add_domain(mapper_t *m, int32_t first_node, int32_t nodes)
{
    const int32_t d = m->domains++, axes = m->network->axes;
    double *centre = memset(m->centre + (size_t)d * axes, 0, axes * sizeof(double));
    m->domain[d] = (domain_t){.first_node = first_node, .nodes = nodes, .half = NONE};
    for (int32_t k = first_node; k < first_node + nodes; k++) {
        m->domain[d].slots += slots_of(m->network, m->nodes[k]);
        for (int axis = 0; axis < axes; axis++)
            centre[axis] += (double)place_of(m->network, m->nodes[k])[axis] / nodes;
    }
    return d;
}

static double separation(const mapper_t *m, int32_t a, int32_t b)
{
    const size_t axes = m->network->axes;
    double total = 0;
    for (size_t k = 0; k < axes; k++) {
        double direct = fabs(m->centre[a * axes + k] - m->centre[b * axes + k]);
        total += fmin(direct, m->network->period[k] - direct);
    }
    return total;
}

/* Cut a lattice across its longest axis, and a tree below its highest switch. */
static void halve_nodes(mapper_t *m, domain_t *d, arena_t arena)
{
    const network_t *network = m->network;
    int32_t *nodes = m->nodes + d->first_node, longest = 0, chosen = 0;
    for (int axis = 0; axis < network->axes && (network->period || !longest); axis++) {
        int32_t low = INT32_MAX, high = NONE;
        for (int32_t k = 0; k < d->nodes; k++) {
            int32_t x = place_of(network, nodes[k])[axis];
            low = x < low ? x : low, high = x > high ? x : high;
        }
        if (high - low > longest)
            longest = high - low, chosen = axis;
    }
    keyed_t *sorted = TAKE(&arena, keyed_t, d->nodes);
    for (int32_t k = 0; k < d->nodes; k++)
        sorted[k] = (keyed_t){place_of(network, nodes[k])[chosen], nodes[k]};
    qsort(sorted, d->nodes, sizeof *sorted, by_key);
    int32_t below = 0, cut = 1, miss = INT32_MAX;
    for (int32_t k = 0; k < d->nodes; k++) {
        if (k && sorted[k].key != sorted[k - 1].key && abs(2 * below - d->slots) <= miss)
            miss = abs(2 * below - d->slots), cut = k;
        below += slots_of(network, nodes[k] = sorted[k].item);
    }
    d->half = add_domain(m, d->first_node, cut);
    add_domain(m, d->first_node + cut, d->nodes - cut);
}

/* The domain's own graph. Edges that leave it pull their tasks towards the nearer half. In a tree
 * both halves are equally far from everything else. */
static halving_t extract(mapper_t *m, const domain_t *d, arena_t *arena)
{
    const graph_t *graph = m->graph;
    const int32_t *tasks = m->tasks + d->first_task, n = d->tasks;
    int64_t edges = 0, *start = TAKE(arena, int64_t, n + 1);
    for (int32_t k = 0; k < n; k++) {
        m->local[tasks[k]] = k;
        edges += graph->start[tasks[k] + 1] - graph->start[tasks[k]];
    }
    int32_t *neighbour = TAKE(arena, int32_t, edges), *mass = TAKE(arena, int32_t, n);
    double *weight = TAKE(arena, double, edges), *bias = TAKE(arena, double, n);
    const double across = m->network->period ? fmax(separation(m, d->half, d->half + 1), 1) : 1;
    int64_t total = edges = 0;
    for (int32_t k = 0; k < n; k++) {
        start[k] = edges, bias[k] = 0;
        total += mass[k] = m->mass ? m->mass[tasks[k]] : 1;
        FOR_EDGES(e, graph, tasks[k]) {
            const int32_t u = graph->neighbour[e], there = m->domain_of[u];
            if (m->local[u] != NONE)
                neighbour[edges] = m->local[u], weight[edges++] = graph->weight[e];
            else if (m->network->period)
                bias[k] += graph->weight[e] / across
                           * (separation(m, d->half + 1, there) - separation(m, d->half, there));
        }
    }
    start[n] = edges;
    for (int32_t k = 0; k < n; k++)
        m->local[tasks[k]] = NONE;
    const int32_t room = m->domain[d->half].slots;
    const int32_t target = m->mass ? (int32_t)(total * room / d->slots) : room < n ? room : n;
    return (halving_t){{n, start, neighbour, weight}, mass, bias, target};
}

/* Cut by a plane across axis `attempt` / 2, from either end. A plane that is only partly needed is
 * taken row by row. */
static void cut_by_plane(const mapper_t *m, const domain_t *d, int attempt, int32_t target,
                         uint8_t *side, arena_t arena)
{
    keyed_t *sorted = TAKE(&arena, keyed_t, d->tasks);
    for (int32_t k = 0; k < d->tasks; k++) {
        const int32_t task = m->tasks[d->first_task + k];
        sorted[k] = (keyed_t){m->coords[(size_t)task * m->axes + attempt / 2], k};
    }
    qsort(sorted, d->tasks, sizeof *sorted, by_key);
    for (int32_t k = 0; k < d->tasks; k++)
        side[sorted[attempt % 2 ? d->tasks - 1 - k : k].item] = k >= target;
}

static void halve_tasks(mapper_t *m, const domain_t *d, bool again, arena_t arena)
{
    const int32_t *tasks = m->tasks + d->first_task, n = d->tasks;
    const halving_t problem = extract(m, d, &arena);
    uint8_t *side = TAKE(&arena, uint8_t, n);
    for (int32_t k = 0; k < n; k++)
        side[k] = m->domain_of[tasks[k]] == d->half + 1;
    double best = again ? cut_cost(&problem, side) : INFINITY;
    const int attempts = m->axes ? 2 * m->axes : n >= LARGE ? ATTEMPTS : 1;
    for (int attempt = again ? -1 : 0; attempt < attempts; attempt++) {
        if (!m->mass && problem.target == n)
            memset(side, 0, n);
        else if (m->axes && attempt >= 0)
            cut_by_plane(m, d, attempt, problem.target, side, arena);
        else if (attempt >= 0)
            find_cut(&problem, side, &m->random, arena);
        else if (!m->axes)
            refine_cut(&problem, side, arena);
        const double cost = cut_cost(&problem, side);
        if (cost < best) {
            best = cost;
            for (int32_t k = 0; k < n; k++)
                m->domain_of[tasks[k]] = d->half + side[k];
        }
    }
}

/* Sort a domain's tasks into its halves' ranges, keeping their order. */
static void hand_down(mapper_t *m, const domain_t *d, arena_t arena)
{
    int32_t *tasks = TAKE(&arena, int32_t, d->tasks), next = d->first_task;
    memcpy(tasks, m->tasks + d->first_task, d->tasks * sizeof *tasks);
    for (int32_t half = d->half; half < d->half + 2; half++) {
        m->domain[half].first_task = next;
        for (int32_t k = 0; k < d->tasks; k++)
            if (m->domain_of[tasks[k]] == half)
                m->tasks[next++] = tasks[k], m->domain[half].tasks++;
    }
}

int map_by_bisection(const graph_t *graph, const network_t *network, int32_t axes,
                     const int32_t *coords, const int32_t *mass, uint64_t seed, int32_t *node_of)
{
    const size_t nodes = network->nodes, tasks = graph->vertices;
    const size_t per_node = 2 * (sizeof(domain_t) + network->axes * sizeof(double) + sizeof(keyed_t));
    const size_t bytes = nodes * per_node + SCRATCH_LEVELS * level_bytes(graph);
    char *memory = malloc(bytes);
    if (!memory)
        return -1;
    arena_t arena = {memory, memory + bytes};
    mapper_t m = {.graph = graph, .network = network, .axes = axes, .coords = coords,
                  .mass = mass, .domain_of = node_of, .random = seed};
    m.nodes = TAKE(&arena, int32_t, nodes);
    m.domain = TAKE(&arena, domain_t, 2 * nodes);
    m.centre = TAKE(&arena, double, 2 * nodes * network->axes);
    m.tasks = TAKE(&arena, int32_t, tasks);
    m.local = TAKE(&arena, int32_t, tasks);
    for (int32_t node = 0; node < network->nodes; node++)
        m.nodes[node] = node;
    for (int32_t task = 0; task < graph->vertices; task++)
        m.tasks[task] = task, m.local[task] = NONE, m.domain_of[task] = 0;
    m.domain[add_domain(&m, 0, network->nodes)].tasks = graph->vertices;

    for (domain_t *level = m.domain, *end; level < (end = m.domain + m.domains); level = end) {
        for (domain_t *d = level; d < end; d++)
            if (d->tasks && d->nodes > 1)
                halve_nodes(&m, d, arena);
        for (int sweep = 0; sweep < SWEEPS; sweep++)
            for (domain_t *d = level; d < end; d++)
                if (d->half != NONE)
                    halve_tasks(&m, d, sweep > 0, arena);
        for (domain_t *d = level; d < end; d++)
            if (d->half != NONE)
                hand_down(&m, d, arena);
    }
    for (size_t task = 0; task < tasks; task++)
        node_of[task] = m.nodes[m.domain[m.domain_of[task]].first_node];
    free(memory);
    return 0;
}
