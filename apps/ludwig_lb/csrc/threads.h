/* Sharing a box among threads, and sums whose bits do not depend on how it was shared. */
#ifndef LUDWIG_LB_THREADS_H
#define LUDWIG_LB_THREADS_H
#include "sites.h"

#ifdef _OPENMP
#include <omp.h>
INLINE int thread_number(void) { return omp_get_thread_num(); }
INLINE int thread_count(void) { return omp_get_num_threads(); }
#else
INLINE int thread_number(void) { return 0; }
INLINE int thread_count(void) { return 1; }
#endif

enum { SITES_A_THREAD = 256 }; /* fewer are not worth waking one */

INLINE int threads_for(const lb_box *box)
{
    ptrdiff_t sites = 1;
    for (int a = 0; a < 3; a++) sites *= box->hi[a] - box->lo[a];
    const ptrdiff_t most = sites / SITES_A_THREAD;
    const int threads = most < box->threads ? (int)most : box->threads;
    return threads > 1 ? threads : 1;
}

/* Part `n` of `parts` of a box, cut along one of its two outer loops. It may be empty. */
INLINE lb_box part_of(const lb_box *box, int axis, int n, int parts)
{
    lb_box part = *box;
    const ptrdiff_t length = box->hi[axis] - box->lo[axis];
    part.lo[axis] = box->lo[axis] + length * n / parts;
    part.hi[axis] = box->lo[axis] + length * (n + 1) / parts;
    part.threads = 1;
    return part;
}

/* Threads share a box's planes; or the rows of each plane, if the planes are few. */
INLINE int axis_to_cut(const lb_box *box, int threads)
{
    const ptrdiff_t planes = box->hi[0] - box->lo[0], rows = box->hi[1] - box->lo[1];
    return planes < 4 * threads && planes < rows;
}

INLINE lb_box my_part(const lb_box *box)
{
    return part_of(box, axis_to_cut(box, thread_count()), thread_number(), thread_count());
}

#define PRAGMA(words) _Pragma(#words)

/* Run the statement that follows once in each of the box's threads, with its share in `part`. */
#define IN_THREADS(box, part)                                                                      \
    PRAGMA(omp parallel num_threads(threads_for(box)))                                             \
    for (lb_box part = my_part(box); part.threads; part.threads = 0)

/* A term is cut into parts that are multiples of 2^-12, 2^-42, 2^-72 and 2^-102. Adding and taking
 * away 1.5 * 2^52 times such a unit rounds to it. Sums of like parts are exact, and so the same in
 * any order, for up to 2^24 terms and a total below 2^39. Beyond that they round as any sum does. */
static const double ROUNDING[LB_SUM_PARTS] = {0x1.8p40, 0x1.8p10, 0x1.8p-20, 0x1.8p-50};

INLINE void add_exactly(lb_sum *sum, double term)
{
    UNROLLED (int n = 0; n < LB_SUM_PARTS; n++) {
        const double part = (term + ROUNDING[n]) - ROUNDING[n];
        sum->part[n] += part;
        term -= part;
    }
}

/* Add to a number that other threads add to as well. */
INLINE void add_shared(double *shared, double term)
{
    if (term == 0.0) return;
#pragma omp atomic
    *shared += term;
}

INLINE void merge(lb_sum *shared, const lb_sum *mine)
{
    for (int n = 0; n < LB_SUM_PARTS; n++) add_shared(&shared->part[n], mine->part[n]);
}

INLINE void merge_tally(lb_tally *shared, const lb_tally *mine)
{
    for (int a = X; a <= Z; a++) merge(&shared->solid[a], &mine->solid[a]);
    add_shared(&shared->probe, mine->probe);
}

#endif
