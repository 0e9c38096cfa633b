/* Telling a box stencil's faces from its edges and corners. */
#include "common.h"

/* Whether edge a joins more alike tasks than edge b; between equals, whether it is heavier. */
static bool closer(const graph_t *graph, const double *likeness, int64_t a, int64_t b)
{
    return likeness[a] != likeness[b] ? likeness[a] > likeness[b] : graph->weight[a] > graph->weight[b];
}

static double closed_degree(const graph_t *graph, int32_t v)
{
    return (double)(graph->start[v + 1] - graph->start[v] + 1);
}

int mark_diagonals(const graph_t *graph, bool *diagonal)
{
    const int32_t n = graph->vertices;
    double *likeness = malloc((graph->start[n] + 1) * sizeof *likeness);
    int64_t *edge_to = malloc(n * sizeof *edge_to); /* from the vertex at hand, or NONE */
    const bool ready = likeness && edge_to;
    for (int32_t v = 0; ready && v < n; v++)
        edge_to[v] = NONE;
    /* Likeness is |N[v] ∩ N[u]|² / (|N[v]| |N[u]|). In a box stencil that is a product over the
     * axes, so a step along two axes is less alike than a step along either. */
    for (int pass = 0; ready && pass < 2; pass++)
        for (int32_t v = 0; v < n; v++) {
            FOR_EDGES(e, graph, v)
                edge_to[graph->neighbour[e]] = e;
            FOR_EDGES(e, graph, v) {
                const int32_t u = graph->neighbour[e];
                double common = 2;
                diagonal[e] = false;
                FOR_EDGES(f, graph, u) {
                    const int64_t third = edge_to[graph->neighbour[f]];
                    common += third != NONE;
                    if (pass && third != NONE)
                        diagonal[e] |= closer(graph, likeness, f, e) && closer(graph, likeness, third, e);
                }
                likeness[e] = common * common / (closed_degree(graph, v) * closed_degree(graph, u));
            }
            FOR_EDGES(e, graph, v)
                edge_to[graph->neighbour[e]] = NONE;
        }
    free(likeness);
    free(edge_to);
    return ready ? 0 : -1;
}
