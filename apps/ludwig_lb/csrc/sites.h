/* The velocity set, and finding one's way in arrays. */
#ifndef LUDWIG_LB_SITES_H
#define LUDWIG_LB_SITES_H
#include "simd.h"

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
enum { MU, STRESS }; /* components of the potentials */

INLINE int opposite(int p) { return p ? Q - p : 0; }
INLINE int speed2(int p) { return C[p][X] * C[p][X] + C[p][Y] * C[p][Y] + C[p][Z] * C[p][Z]; }
INLINE double weight(int p) { return p == 0 ? 1.0 / 3 : speed2(p) == 1 ? 1.0 / 18 : 1.0 / 36; }

INLINE ptrdiff_t towards(const lb_array *array, int p)
{
    return C[p][X] * array->step[X] + C[p][Y] * array->step[Y] + C[p][Z] * array->step[Z];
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

/* The link words of four sites. Lanes past the end of the row count as solid. */
enum { SOLID = 1 };
typedef struct {
    bits words;
    bits closed;       /* as `words`, but with every link of a solid site blocked */
    uint32_t any, all; /* the bits that any lane of `words` has, and that all have */
} quad;

INLINE bool all_clear(const uint32_t *links, ptrdiff_t k, ptrdiff_t end)
{
    if (k + LANES > end) return false;
    if (!links) return true;
    uint64_t halves[2];
    memcpy(halves, links + k, sizeof halves);
    return !(halves[0] | halves[1]);
}

INLINE quad quad_at(const uint32_t *links, ptrdiff_t k, ptrdiff_t end)
{
    uint32_t w[LANES];
    if (links && k + LANES <= end)
        UNROLLED (int lane = 0; lane < LANES; lane++) w[lane] = links[k + lane];
    else
        UNROLLED (int lane = 0; lane < LANES; lane++)
            w[lane] = k + lane >= end ? SOLID : links ? links[k + lane] : 0;
    const bits words = {w[0], w[1], w[2], w[3]};
    const uint32_t any = w[0] | w[1] | w[2] | w[3];
    return (quad){words, words | -(words & SOLID), any, w[0] & w[1] & w[2] & w[3]};
}

#define ALL_CLEAR ((quad){.any = 0})

INLINE bool any_blocked(quad sites, int p) { return sites.any >> p & 1; }
INLINE mask blocked(quad sites, int p) { return has_bit(sites.words, p); }
INLINE mask solid_lanes(quad sites) { return has_bit(sites.words, 0); }

INLINE void store_fluid(quad sites, double *at, vec v)
{
    if (sites.any & SOLID)
        store(at, choose(solid_lanes(sites), load(at), v));
    else
        store(at, v);
}

#endif
