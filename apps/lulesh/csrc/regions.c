/* Dealing zones out to regions, in runs, with the draws that glibc's rand() would give. */
#include "api.h"

enum { X, Y, Z };

/* An additive generator: y[i] = y[i - 31] + y[i - 3], on a ring of the last 31 values. */
enum { LONG_LAG = 31, SHORT_LAG = 3, DISCARDED = 310 };

typedef struct {
    uint32_t ring[LONG_LAG];
    int oldest;
} generator;

static int64_t draw(generator *g) {
    int recent = (g->oldest + LONG_LAG - SHORT_LAG) % LONG_LAG;
    uint32_t value = g->ring[g->oldest] += g->ring[recent];
    g->oldest = (g->oldest + 1) % LONG_LAG;
    return value / 2;
}

static generator seeded(int64_t seed) {
    generator g = {.ring = {seed ? (uint32_t)seed : 1}, .oldest = SHORT_LAG};
    for (int i = 1; i < LONG_LAG; i++)
        g.ring[i] = (uint32_t)(UINT64_C(16807) * g.ring[i - 1] % INT32_MAX);
    for (int i = 0; i < DISCARDED; i++) draw(&g);
    return g;
}

/* The first slot whose running total exceeds a draw. */
static int64_t draw_slot(generator *g, const int64_t *totals, int64_t slots) {
    int64_t target = draw(g) % totals[slots - 1], low = 0, high = slots - 1;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (totals[middle] > target)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static int64_t draw_other_slot(generator *g, const lulesh_deal *deal, int64_t previous) {
    if (deal->rest_totals && previous == deal->regions - 1)
        return draw_slot(g, deal->rest_totals, deal->regions - 1);
    int64_t slot;
    do slot = draw_slot(g, deal->totals, deal->regions);
    while (slot == previous);
    return slot;
}

static int64_t draw_length(generator *g) {
    static const struct {
        int per_mille, shortest, width;
    } classes[] = {{773, 1, 15},    {937, 16, 16},   {970, 32, 32},    {974, 64, 64},
                   {978, 128, 128}, {981, 256, 256}, {1000, 512, 1537}};
    int64_t target = draw(g) % 1000;
    int n = 0;
    while (target >= classes[n].per_mille) n++;
    return classes[n].shortest + draw(g) % classes[n].width;
}

void lulesh_deal_regions(const lulesh_deal *deal, const int64_t *start, const int64_t *size,
                         const lulesh_array *out) {
    generator g = seeded(deal->rank);
    int64_t slot = -1, run_end = deal->regions > 1 ? 0 : INT64_MAX;
    int32_t region = 0;
    for (int64_t k = 0; k < size[Z]; k++) {
        for (int64_t j = 0; j < size[Y]; j++) {
            int64_t first = ((start[Z] + k) * deal->edge + start[Y] + j) * deal->edge + start[X];
            int32_t *row = (int32_t *)out->first + k * out->plane + j * out->row;
            for (int64_t i = 0; i < size[X]; i++) {
                while (run_end <= first + i) {
                    slot = draw_other_slot(&g, deal, slot);
                    region = (int32_t)((slot + deal->rank) % deal->regions);
                    run_end += draw_length(&g);
                }
                row[i] = region;
            }
        }
    }
}
