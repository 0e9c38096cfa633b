/* LANES doubles at a time, in the compiler's portable vectors, for files with VECTORISED kernels.
 *
 * Each lane takes the same operations in the same order, whatever LANES is. So unless build.py
 * lets an extension fuse multiplications with additions, all that is not a sum over the lanes is
 * the same to the last bit on every processor. */
#ifndef PGASHALO_SIMD_VECTORS_H
#define PGASHALO_SIMD_VECTORS_H
#include <math.h>
#include <stdint.h>

#include "levels.h"

#if LANES > 2
#include <immintrin.h>
#endif

typedef double vec __attribute__((vector_size(LANES * sizeof(double))));
typedef uint64_t bits __attribute__((vector_size(sizeof(vec))));
typedef double unaligned_vec __attribute__((vector_size(sizeof(vec)), aligned(sizeof(double))));

INLINE vec splat(double x) { return x - (vec){0}; }

/* Not memcpy, which might alias anything and would have every stride loaded again. */
INLINE vec load(const double *at) { return *(const unaligned_vec *)at; }
INLINE void store(double *at, vec v) { *(unaligned_vec *)at = v; }

/* first, first + 1, ... */
INLINE vec counting_from(int64_t first) {
    vec lanes = {0};
    UNROLLED (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
    return lanes + (double)first;
}

/* A mask is what comparing two vectors gives. AVX-512 also has registers for masks, which those
 * comparisons do not reach: a file that defines MASK_REGISTERS gets them, and compares with
 * `greater` alone. Both kinds take &, | and ~. */
#if LANES == 8 && defined(MASK_REGISTERS)
typedef __mmask8 mask;

INLINE mask greater(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ); }
INLINE vec only(mask where, vec v) { return _mm512_maskz_mov_pd(where, v); }
INLINE vec choose(mask where, vec yes, vec no) { return _mm512_mask_blend_pd(where, no, yes); }
INLINE void store_where(mask where, double *at, vec v) { _mm512_mask_storeu_pd(at, where, v); }
#else
typedef int64_t mask __attribute__((vector_size(sizeof(vec))));

INLINE mask greater(vec a, vec b) { return a > b; }
INLINE vec only(mask where, vec v) { return (vec)(where & (mask)v); }

INLINE vec choose(mask where, vec yes, vec no) {
#if LANES == 4 /* the compiler would blend bytes, which takes twice as long */
    return _mm256_blendv_pd(no, yes, (vec)where);
#else
    return (vec)((where & (mask)yes) | (~where & (mask)no));
#endif
}

INLINE void store_where(mask where, double *at, vec v) { store(at, choose(where, v, load(at))); }
#endif

INLINE vec magnitude(vec v) { return (vec)((bits)v & ~(bits)splat(-0.0)); }

#if LANES == 8
INLINE vec least(vec a, vec b) { return _mm512_min_pd(a, b); }
INLINE vec most(vec a, vec b) { return _mm512_max_pd(a, b); }
INLINE vec root(vec v) { return _mm512_sqrt_pd(v); }
#elif LANES == 4
INLINE vec least(vec a, vec b) { return _mm256_min_pd(a, b); }
INLINE vec most(vec a, vec b) { return _mm256_max_pd(a, b); }
INLINE vec root(vec v) { return _mm256_sqrt_pd(v); }
#else
INLINE vec least(vec a, vec b) { return choose(a < b, a, b); }
INLINE vec most(vec a, vec b) { return choose(a > b, a, b); }

INLINE vec root(vec v) {
    UNROLLED (int lane = 0; lane < LANES; lane++) v[lane] = sqrt(v[lane]);
    return v;
}
#endif

INLINE double total(vec v) {
    double sum = 0.0;
    UNROLLED (int lane = 0; lane < LANES; lane++) sum += v[lane];
    return sum;
}

INLINE double least_lane(vec v) {
    double result = v[0];
    UNROLLED (int lane = 0; lane < LANES; lane++) result = v[lane] < result ? v[lane] : result;
    return result;
}

INLINE double most_lane(vec v) { return -least_lane(-v); }

/* exp(x) to within a few units in the last place, for |x| < 700: 2^n exp(x - n ln 2). */
INLINE vec exponential(vec x) {
    const double ln2_high = 0x1.62e42feep-1, ln2_low = 0x1.a39ef35793c76p-33;
    const double to_integer = 0x1.8p52; /* adding this leaves the integer in the lowest bits */
    vec shifted = x * (1.0 / (ln2_high + ln2_low)) + to_integer;
    vec n = shifted - to_integer;
    vec r = x - n * ln2_high - n * ln2_low;
    vec series = splat(1.0);
    UNROLLED (int term = 13; term > 0; term--) series = 1.0 + series * (r * (1.0 / term));
    return series * (vec)(((bits)shifted + 1023) << 52);
}

#endif
