/* The velocity set, and finding one's way in arrays. */
#ifndef LUDWIG_LB_SITES_H
#define LUDWIG_LB_SITES_H
#include <stdbool.h>
#include <string.h>

#include "api.h"
#include "csrc/simd/levels.h"

enum { Q = 19, PAIRS = 9, NEIGHBOURS = 27 };
enum { X, Y, Z };

/* Ludwig's order, in which velocity 19 - p is opposite to p. The corners of the cube follow. */
static const int C[NEIGHBOURS][3] = {
    {0, 0, 0},
    {1, 1, 0},  {1, 0, 1},  {1, 0, 0},   {1, 0, -1},  {1, -1, 0},  {0, 1, 1},
    {0, 1, 0},  {0, 1, -1}, {0, 0, 1},   {0, 0, -1},  {0, -1, 1},  {0, -1, 0},
    {0, -1, -1}, {-1, 1, 0}, {-1, 0, 1}, {-1, 0, 0},  {-1, 0, -1}, {-1, -1, 0},
    {1, 1, 1},  {1, 1, -1}, {1, -1, 1},  {1, -1, -1},
    {-1, 1, 1}, {-1, 1, -1}, {-1, -1, 1}, {-1, -1, -1},
};
static const int ALONG[3] = {3, 7, 9}; /* the velocities along +x, +y and +z */

/* A symmetric tensor is stored as xx, yy, zz, xy, xz, yz. */
enum { TENSOR = 6 };
static const int ROW[TENSOR] = {X, Y, Z, X, X, Y}, COLUMN[TENSOR] = {X, Y, Z, Y, Z, Z};
static const int ENTRY[3][3] = {{0, 3, 4}, {3, 1, 5}, {4, 5, 2}};
/* The velocities (1, 1) and (1, -1) in the plane of each entry off the diagonal. */
static const int RISING[TENSOR] = {[3] = 1, 2, 6}, FALLING[TENSOR] = {[3] = 5, 4, 8};

INLINE int opposite(int p) { return p ? Q - p : 0; }
INLINE int speed2(int p) { return C[p][X] * C[p][X] + C[p][Y] * C[p][Y] + C[p][Z] * C[p][Z]; }
INLINE double weight(int p) { return p == 0 ? 1.0 / 3 : speed2(p) == 1 ? 1.0 / 18 : 1.0 / 36; }

INLINE ptrdiff_t towards(const lb_array *array, int p)
{
    return C[p][X] * array->step[X] + C[p][Y] * array->step[Y] + C[p][Z] * array->step[Z];
}

/* The slot of population p, as an offset from A[0](x). streaming.h explains the two places. */
INLINE ptrdiff_t slot_offset(const lb_array *f, int p, bool from_neighbour)
{
    return from_neighbour ? opposite(p) * f->component - towards(f, p) : p * f->component;
}

INLINE ptrdiff_t row_start(const lb_array *array, ptrdiff_t i, ptrdiff_t j)
{
    return i * array->row[0] + j * array->row[1];
}

INLINE double *row_of(const lb_array *array, ptrdiff_t i, ptrdiff_t j)
{
    return array->at ? (double *)array->at + row_start(array, i, j) : NULL;
}

INLINE uint32_t *links_of(const lb_array *array, ptrdiff_t i, ptrdiff_t j)
{
    return array->at ? (uint32_t *)array->at + row_start(array, i, j) : NULL;
}

#define FOR_EACH_ROW(box, i, j)                                                                    \
    for (ptrdiff_t i = (box)->lo[0]; i < (box)->hi[0]; i++)                                        \
        for (ptrdiff_t j = (box)->lo[1]; j < (box)->hi[1]; j++)

enum { SOLID = 1 }; /* the link word of a solid site */

/* The slot that the next sweep reads population p from, for the site k of a row. */
INLINE ptrdiff_t slot_in_row(const lb_lattice *lattice, int p, uint32_t links, ptrdiff_t k)
{
    const bool from_neighbour = lattice->odd && !(links & (SOLID | 1u << opposite(p)));
    if (from_neighbour && lattice->wrap) {
        const ptrdiff_t source = k - C[p][Z];
        k += source < 0 ? lattice->wrap : source == lattice->wrap ? -lattice->wrap : 0;
    }
    return k + slot_offset(&lattice->f, p, from_neighbour);
}

INLINE double *slot_for(const lb_lattice *lattice, int p, double *row, uint32_t links, ptrdiff_t k)
{
    return row + slot_in_row(lattice, p, links, k);
}

#endif
