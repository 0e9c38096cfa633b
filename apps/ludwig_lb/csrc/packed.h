/* Sweeps over populations that are stored for the fluid sites alone, in either precision.
 *
 * They stream as in streaming.h. An even sweep takes a tile of sites as if it were a row. An odd one
 * copies the tile's slots into such a row, sweeps that, and copies it back. So a site gets the same
 * bits as in a whole lattice, and no store touches another site's slot. */
#ifndef LUDWIG_LB_PACKED_H
#define LUDWIG_LB_PACKED_H
#include "sweep.h"

enum { TILE = LB_TILE, TILE_SLOTS = Q * TILE, WORDS_A_LINE = 16 };

/* A thread's part in one step. `lattice` describes the rows that its kernel sees. */
typedef struct {
    const lb_packed *packed;
    lb_lattice lattice;
    const row_kernel *kernel;
    sweep sweep;
} tiling;

static void begin_tiles(tiling *t, const lb_packed *packed, const lb_fluid *fluid, bool odd)
{
    t->packed = packed;
    t->lattice = (lb_lattice){.f.component = odd ? TILE : packed->component, .rest = packed->rest};
    t->kernel = kernel_for(&t->lattice, fluid);
    begin(&t->sweep, &t->lattice, fluid, false);
}

/* Collide a tile, and add up what it sends into the solid. */
static void collide_tile(tiling *t, ptrdiff_t tile, real *row, lookahead later)
{
    sweep *s = &t->sweep;
    const uint32_t *links = t->packed->links + tile * TILE;
    for (int k = 0; k < TILE; k += WORDS_A_LINE) __builtin_prefetch(links + k);
    t->kernel->run(s, row, 0, TILE, &later);

    vec momentum[3] = {0};
    for (ptrdiff_t k = 0; k < TILE; k += WIDTH) {
        const lanes sites = at_most(lanes_of(links + k), ~SOLID);
        walk own = own_slots(&s->slots, row + k);
        UNROLLED (int p = 1; p <= PAIRS; p++) {
            reach(&own, p);
            tally_pair(sites, p, (pair){load(own.back), load(own.ahead)}, momentum);
        }
    }
    UNROLLED (int a = X; a <= Z; a++) add_exactly(&s->tally.solid[a], 2.0 * total(momentum[a]));
}

static void even_tile(tiling *t, ptrdiff_t tile)
{
    real *row = (real *)t->packed->at + tile * TILE;
    lookahead later = {.row = row + LEAD * TILE, .offsets = t->sweep.slots.own, .all = true};
    if (tile + LEAD < t->packed->tiles) later.listed.clear = TILE;
    collide_tile(t, tile, row, later);
}

/* The tile's slots lie in 19 streams, which go on in the next tile. */
INLINE void collect(const real *all, const uint32_t *slots, real *row)
{
    for (int line = TILE; line < TILE_SLOTS; line += LINE) {
        __builtin_prefetch(all + slots[line] + TILE, 1, SECOND_LEVEL);
        __builtin_prefetch(slots + line + TILE_SLOTS, 0, SECOND_LEVEL);
        UNROLLED (int n = 0; n < LINE; n += WIDTH) {
            vec v = {0};
            UNROLLED (int lane = 0; lane < WIDTH; lane++) v[lane] = all[slots[line + n + lane]];
            store(row + line + n, v);
        }
    }
}

INLINE void scatter(real *all, const uint32_t *slots, const real *row)
{
    enum { BATCH = 8 }; /* offsets that are loaded before any store: see `pinned` */
    for (int n = TILE; n < TILE_SLOTS; n += BATCH) {
        uint32_t to[BATCH];
        real values[BATCH];
        UNROLLED (int k = 0; k < BATCH; k++) to[k] = slots[n + k], values[k] = row[n + k];
        fence();
        UNROLLED (int k = 0; k < BATCH; k++) all[to[k]] = values[k];
    }
}

static void odd_tile(tiling *t, ptrdiff_t tile)
{
    real *const all = t->packed->at, *const resting = all + tile * TILE;
    const uint32_t *slots = t->packed->slots + tile * TILE_SLOTS;
    _Alignas(64) real row[TILE_SLOTS];
    collect(all, slots, row);
    for (int k = 0; k < TILE; k += WIDTH) store(row + k, load(resting + k));
    collide_tile(t, tile, row, (lookahead){0});
    for (int k = 0; k < TILE; k += WIDTH) store(resting + k, load(row + k));
    scatter(all, slots, row);
}

/* The odd sweep follows `reach` tiles behind the even one, and finds its slots in the cache. Tiles
 * within reach of another thread's wait until all threads have finished the even one. */
static void sweep_tiles_twice(tiling t[2], ptrdiff_t first, ptrdiff_t end)
{
    const lb_packed *packed = t->packed;
    const ptrdiff_t lag = packed->reach, low = first ? first + lag : 0;
    for (ptrdiff_t tile = first; tile < end; tile++) {
        if (!packed->early[tile]) even_tile(t, tile);
        if (tile - lag >= low) odd_tile(t + 1, tile - lag);
    }
#pragma omp barrier
    for (ptrdiff_t tile = first; tile < end; tile++)
        if (tile < low || tile >= end - lag) odd_tile(t + 1, tile);
}

static void collide_packed(const lb_packed *packed, enum lb_pass pass, const lb_fluid *fluid,
                           lb_tally *tally)
{
    const lb_box sites = {.hi = {packed->tiles, 1, TILE}, .threads = packed->threads};
    IN_THREADS (&sites, part) {
        const unsigned mode = flush_to_zero();
        const int steps = pass == LB_LATE_AND_ODD ? 2 : 1;
        tiling t[2];
        for (int n = 0; n < steps; n++) begin_tiles(t + n, packed, fluid + n, n || pass == LB_ODD);
        if (steps == 2) sweep_tiles_twice(t, part.lo[0], part.hi[0]);
        for (ptrdiff_t tile = part.lo[0]; steps == 1 && tile < part.hi[0]; tile++) {
            if (pass == LB_ODD)
                odd_tile(t, tile);
            else if (pass == LB_EVEN || packed->early[tile])
                even_tile(t, tile);
        }
        for (int n = 0; n < steps; n++) add_up(&t[n].sweep, tally + n);
        restore_mode(mode);
    }
}

#endif
