/* What the lattice kernels add to the common vectors, which here hold LANES sites. */
#ifndef LUDWIG_LB_SIMD_H
#define LUDWIG_LB_SIMD_H
#define MASK_REGISTERS
#include "csrc/simd/vectors.h"
#include "sites.h"

typedef uint32_t words __attribute__((vector_size(LANES * sizeof(uint32_t))));

#if LANES == 8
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
INLINE mask has_none(words w, uint32_t unwanted)
{
    return (__builtin_convertvector(w, bits) & unwanted) == 0;
}

INLINE mask has_bit(words w, int bit)
{
    return (mask)(__builtin_convertvector(w, bits) << (63 - bit)) < 0;
}
#endif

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

#endif
