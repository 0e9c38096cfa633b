/* LANES sites at a time, in the compiler's portable vectors.
 *
 * No multiplication is fused with an addition, and every site takes the same operations in the
 * same order. So results are the same to the last bit on every processor and every partition. */
#ifndef LUDWIG_LB_SIMD_H
#define LUDWIG_LB_SIMD_H
#include "sites.h"

typedef double vec __attribute__((vector_size(LANES * sizeof(double))));
typedef uint64_t bits __attribute__((vector_size(sizeof(vec))));
typedef uint32_t words __attribute__((vector_size(LANES * sizeof(uint32_t))));
typedef double unaligned_vec __attribute__((vector_size(sizeof(vec)), aligned(sizeof(double))));

INLINE vec splat(double x) { return x - (vec){0}; }
INLINE vec load(const double *at) { return *(const unaligned_vec *)at; }
INLINE void store(double *at, vec v) { *(unaligned_vec *)at = v; }

#if LANES == 8 /* AVX-512 has registers for masks, which the portable vectors do not reach */
#include <immintrin.h>
typedef __mmask8 mask;

INLINE mask greater(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ); }
INLINE vec choose(mask where, vec yes, vec no) { return _mm512_mask_blend_pd(where, no, yes); }
INLINE vec only(mask where, vec v) { return _mm512_maskz_mov_pd(where, v); }
INLINE void store_where(mask where, double *at, vec v) { _mm512_mask_storeu_pd(at, where, v); }

/* One instruction, cheaper to repeat than to spill: the compiler must not keep 18 masks. */
INLINE mask has_bit(words w, int bit)
{
#define FOUR(n) 1u << (n), 2u << (n), 4u << (n), 8u << (n)
    static const uint32_t BIT[] = {FOUR(0),  FOUR(4),  FOUR(8), FOUR(12),
                                   FOUR(16), FOUR(20), FOUR(24)};
#undef FOUR
    mask found;
    __asm__ volatile("vptestmd %2%{1to8%}, %1, %0" : "=Yk"(found) : "v"(w), "m"(BIT[bit]));
    return found;
}

INLINE mask has_none(words w, uint32_t unwanted)
{
    return _mm256_testn_epi32_mask((__m256i)w, _mm256_set1_epi32(unwanted));
}
#else
typedef int64_t mask __attribute__((vector_size(sizeof(vec))));

INLINE mask greater(vec a, vec b) { return a > b; }
INLINE vec only(mask where, vec v) { return (vec)(where & (mask)v); }

INLINE vec choose(mask where, vec yes, vec no)
{
    return (vec)((where & (mask)yes) | (~where & (mask)no));
}

INLINE void store_where(mask where, double *at, vec v) { store(at, choose(where, v, load(at))); }

INLINE mask has_none(words w, uint32_t unwanted)
{
    return (__builtin_convertvector(w, bits) & unwanted) == 0;
}

INLINE mask has_bit(words w, int bit)
{
    return (mask)(__builtin_convertvector(w, bits) << (63 - bit)) < 0;
}
#endif

INLINE double total(vec v)
{
    double sum = 0.0;
    UNROLLED (int lane = 0; lane < LANES; lane++) sum += v[lane];
    return sum;
}

/* The same pointer, but the compiler must derive what follows from it here and now.
 *
 * Left alone, it tabulates a loop's many addresses on the stack. Where loads may not pass stores of
 * unknown address (the Spectre v4 defence, which cloud hosts turn on), each look-up in that table
 * waits for the one before, and the sweep takes three times as long. */
INLINE double *pinned(double *at)
{
    __asm__ volatile("" : "+r"(at));
    return at;
}

/* The start of a sum. The compiler may drop an addition of -0, but not one of +0. */
#define NOTHING splat(-0.0)

/* sum + c * v, for a constant c of -1, 0 or 1. */
INLINE vec plus(vec sum, int c, vec v) { return c > 0 ? sum + v : c < 0 ? sum - v : sum; }

/* exp(x) to within a few units in the last place, for |x| < 700: 2^n exp(x - n ln 2). */
INLINE vec exponential(vec x)
{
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
