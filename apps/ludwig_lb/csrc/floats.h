/* The part of csrc/simd/vectors.h that a sweep needs, for twice as many floats. */
#ifndef LUDWIG_LB_FLOATS_H
#define LUDWIG_LB_FLOATS_H
#include "sites.h"

#if LANES == 4
#include <immintrin.h>
#endif

typedef float real;
enum { WIDTH = 2 * LANES };

typedef float vec __attribute__((vector_size(WIDTH * sizeof(float))));
typedef float unaligned_vec __attribute__((vector_size(sizeof(vec)), aligned(sizeof(float))));
typedef int32_t mask __attribute__((vector_size(sizeof(vec))));

INLINE vec splat(double x) { return (float)x - (vec){0}; }
INLINE vec load(const float *at) { return *(const unaligned_vec *)at; }
INLINE void store(float *at, vec v) { *(unaligned_vec *)at = v; }

INLINE mask greater(vec a, vec b) { return a > b; }
INLINE vec only(mask where, vec v) { return (vec)(where & (mask)v); }

INLINE vec choose(mask where, vec yes, vec no)
{
#if LANES == 4
    return _mm256_blendv_ps(no, yes, (vec)where);
#else
    return (vec)((where & (mask)yes) | (~where & (mask)no));
#endif
}

INLINE void store_where(mask where, float *at, vec v) { store(at, choose(where, v, load(at))); }

INLINE double total(vec v)
{
    double sum = 0.0;
    UNROLLED (int lane = 0; lane < WIDTH; lane++) sum += v[lane];
    return sum;
}

#endif
