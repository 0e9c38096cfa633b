/* Passes over a box, in either precision and in any number of threads.
 *
 * No two sites share a slot, but a masked store rewrites its other lanes. In an odd sweep those may
 * be slots of the adjacent rows. So each thread leaves the first layer of its part until the threads
 * beside it have finished theirs. */
#ifndef LUDWIG_LB_SWEEP_H
#define LUDWIG_LB_SWEEP_H
#include "rows.h"

static void prepare(sweep *);
static const row_kernel *kernel_for(const lb_lattice *, const lb_fluid *);

/* Whether `two_rates` does all that a fluid needs. */
INLINE bool has_two_rates(const lb_fluid *fluid)
{
    return fluid->scheme != LB_M10 && fluid->tau_bulk == fluid->tau_shear && !fluid->ludwig_defect &&
           !fluid->stress.at && !fluid->generators.at;
}

INLINE bool is_free(const lb_fluid *fluid)
{
    return fluid->force[X] == 0.0 && fluid->force[Y] == 0.0 && fluid->force[Z] == 0.0 &&
           fluid->tau_bulk == fluid->tau_shear;
}

static void begin(sweep *s, const lb_lattice *lattice, const lb_fluid *fluid, bool odd)
{
    *s = (sweep){
        .lattice = lattice,
        .fluid = fluid,
        .rates = rates_for(fluid, splat(fluid->tau_shear), splat(fluid->tau_bulk)),
        .rest = splat(lattice->rest),
        .unequal = fluid->tau_bulk != fluid->tau_shear,
        .two_rates = has_two_rates(fluid),
    };
    const vec force[3] = {splat(fluid->force[X]), splat(fluid->force[Y]), splat(fluid->force[Z])};
    s->force = forces_of(force, &s->rates);
    find_slots(&s->slots, lattice, odd);
    prepare(s);
}

static void add_up(sweep *s, lb_tally *tally)
{
    s->tally.probe = total(s->probe);
    if (tally) merge_tally(tally, &s->tally);
}

INLINE bool is_empty(const lb_box *box)
{
    return box->lo[0] >= box->hi[0] || box->lo[1] >= box->hi[1] || box->lo[2] >= box->hi[2];
}

INLINE bool has_row(const lb_box *box, ptrdiff_t i, ptrdiff_t j)
{
    return i >= box->lo[0] && i < box->hi[0] && j >= box->lo[1] && j < box->hi[1];
}

/* What a box has from `first` to before `end` along one of its outer loops. */
INLINE lb_box within(lb_box box, int axis, ptrdiff_t first, ptrdiff_t end)
{
    if (box.lo[axis] < first) box.lo[axis] = first;
    if (box.hi[axis] > end) box.hi[axis] = end;
    return box;
}

enum { LEAD = 2 }; /* rows from the one that is swept to the one that is fetched */

/* Go on by some rows from (i, j), if each plane is taken from `first` to `end`. */
INLINE void skip(ptrdiff_t rows, ptrdiff_t *i, ptrdiff_t *j, ptrdiff_t first, ptrdiff_t end)
{
    for (*j += rows; *j >= end; *j -= end - first) ++*i;
}

/* The row of the box that comes soon after (i, j). The lists of a still later one are fetched. */
INLINE lookahead after(const sweep *s, const lb_box *box, ptrdiff_t i, ptrdiff_t j, ptrdiff_t first,
                       ptrdiff_t end)
{
    const lb_lattice *lattice = s->lattice;
    const bool short_rows = box->hi[2] - box->lo[2] <= 2 * LINE;
    const bool listed = lattice->pores.starts && !short_rows;
    skip(short_rows ? 4 * LEAD : listed ? 1 : LEAD, &i, &j, first, end);
    lookahead later = {.offsets = s->slots.open, .all = true};
    if (!has_row(box, i, j)) return later;
    later.row = (const real *)lattice->f.at + row_start(&lattice->f, i, j);
    later.links = links_of(&lattice->links, i, j);
    later.listed.clear = box->hi[2];
    if (!listed) return later;
    later.listed = pores_of(&lattice->pores, i, j);
    skip(LEAD, &i, &j, first, end);
    if (has_row(box, i, j)) fetch_pores(&lattice->pores, i, j);
    return later;
}

static void sweep_box(const row_kernel *kernel, sweep *s, lb_box box)
{
    if (is_empty(&box)) return;
    FOR_EACH_ROW (&box, i, j) {
        const lookahead later = after(s, &box, i, j, box.lo[1], box.hi[1]);
        visit_row(kernel, s, &box, i, j, later);
    }
}

/* The threads for a box that is cut along `axis`, so that each has at least two layers. */
INLINE int team_for(const lb_box *box, int axis)
{
    const ptrdiff_t most = (box->hi[axis] - box->lo[axis]) / 2;
    const int threads = threads_for(box);
    return threads <= most ? threads : most > 1 ? (int)most : 1;
}

/* Part `n` of `parts` of a box, each of which has a thread. */
static void sweep_part(const row_kernel *kernel, const lb_lattice *lattice, const lb_fluid *fluid,
                       const lb_box *box, int axis, int n, int parts, lb_tally *tally)
{
    const unsigned mode = flush_to_zero();
    const lb_box part = part_of(box, axis, n, parts);
    const ptrdiff_t seam = part.lo[axis] + (lattice->odd && n);
    sweep s;
    begin(&s, lattice, fluid, lattice->odd);
    sweep_box(kernel, &s, within(part, axis, seam, part.hi[axis]));
    if (parts > 1) {
#pragma omp barrier
        sweep_box(kernel, &s, within(part, axis, part.lo[axis], seam));
    }
    add_up(&s, tally);
    restore_mode(mode);
}

static void run(const row_kernel *kernel, const lb_lattice *lattice, const lb_fluid *fluid,
                const lb_box *box, lb_tally *tally)
{
    if (is_empty(box)) return;
    const int axis = axis_to_cut(box, threads_for(box)), team = team_for(box, axis);
    /* Even a team of one costs system calls, which would show in the sweep of a single plane. */
    if (team == 1) return sweep_part(kernel, lattice, fluid, box, axis, 0, 1, tally);
#pragma omp parallel num_threads(team)
    sweep_part(kernel, lattice, fluid, box, axis, thread_number(), thread_count(), tally);
}

static void collide(const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box,
                    lb_tally *tally)
{
    run(kernel_for(lattice, fluid), lattice, fluid, box, tally);
}

/* Of a plane of a strip. Three fit the second-level cache of a processor with AVX-512. The others
 * compute slowly enough for the third level, and lose less at the edges of wider strips. */
enum { STRIP_BYTES = LANES == 8 ? 200000 : 700000 };

/* The odd sweep of row (i - 1, j - 1) may follow the even one of row (i, j), and finds its slots in
 * the cache if the planes are narrow. So the block is taken in strips along y. Both sweeps fetch a
 * half of a row that is yet to come, which keeps the memory busy while they compute. */
static void sweep_twice(const row_kernel *kernel, sweep s[2], lb_box even, lb_box odd)
{
    if (is_empty(&odd)) return sweep_box(kernel, s, even);
    const ptrdiff_t width = STRIP_BYTES / (Q * sizeof(real) * s->lattice->f.row[1]) + LEAD + 2;
    const ptrdiff_t top = even.lo[0] < odd.lo[0] ? even.lo[0] : odd.lo[0];
    for (ptrdiff_t first = odd.lo[1]; first <= odd.hi[1]; first += width) {
        const ptrdiff_t end = first + width <= odd.hi[1] ? first + width : odd.hi[1] + 1;
        for (ptrdiff_t i = top; i <= odd.hi[0]; i++) {
            for (ptrdiff_t j = first; j < end; j++) {
                lookahead later = after(s, &even, i, j, first, end);
                later.all = false;
                if (has_row(&even, i, j) && !is_empty(&even)) visit_row(kernel, s, &even, i, j, later);
                later.offsets += Q - HALF;
                if (has_row(&odd, i - 1, j - 1)) visit_row(kernel, s + 1, &odd, i - 1, j - 1, later);
            }
        }
    }
}

/* Each thread has some planes. Those beside another thread's take their even sweep first. */
static void collide_twice(const lb_lattice *lattice, const lb_fluid fluid[2], const lb_box box[2],
                          lb_tally tally[2])
{
    if (is_empty(box + 1)) return;
    const row_kernel *kernel = kernel_for(lattice, fluid + is_free(fluid)); /* one that does both steps */
#pragma omp parallel num_threads(team_for(box + 1, X))
    {
        const unsigned mode = flush_to_zero();
        const lb_box odd = part_of(box + 1, X, thread_number(), thread_count());
        const ptrdiff_t first = odd.lo[0] + (thread_number() > 0);
        const ptrdiff_t end = odd.hi[0] - (thread_number() + 1 < thread_count());
        sweep s[2];
        for (int n = 0; n < 2; n++) begin(s + n, lattice, fluid + n, n);
        sweep_box(kernel, s, within(box[0], X, odd.lo[0], first));
        sweep_box(kernel, s, within(box[0], X, end, odd.hi[0]));
#pragma omp barrier
        sweep_twice(kernel, s, within(box[0], X, first, end), within(odd, X, first, odd.hi[0]));
#pragma omp barrier
        sweep_box(kernel, s + 1, within(odd, X, odd.lo[0], first));
        for (int n = 0; n < 2; n++) add_up(s + n, tally + n);
        restore_mode(mode);
    }
}

static ptrdiff_t index_pores(const lb_lattice *lattice, const lb_box *box, int64_t *starts,
                             uint32_t *entries)
{
    const ptrdiff_t end = box->hi[2];
    ptrdiff_t count = 0;
    FOR_EACH_ROW (box, i, j) {
        const uint32_t *links = links_of(&lattice->links, i, j);
        *starts++ = count;
        ptrdiff_t clear = 0;
        count++;
        for (ptrdiff_t k = 0; k < end; k += WIDTH) {
            uint32_t solid = 0;
            for (int lane = 0; lane < WIDTH; lane++)
                solid |= (k + lane < end ? links[k + lane] & SOLID : 1) << lane;
            if (!solid && clear == k) clear += WIDTH;
            if (clear > k || solid == (1u << WIDTH) - 1) continue;
            if (entries) entries[count] = (uint32_t)k, entries[count + 1] = solid;
            count += 2;
        }
        if (entries) entries[starts[-1]] = (uint32_t)clear;
        *starts++ = count;
        for (ptrdiff_t k = 0; k < end; k++)
            for (uint32_t left = links[k] & ~SOLID; left; left &= left - 1, count++)
                if (entries) entries[count] = (uint32_t)k << DIRECTION_BITS | opposite(__builtin_ctz(left));
    }
    return *starts = count;
}

#endif
