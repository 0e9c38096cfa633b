/* What the lattice kernels add to the common vectors, which here hold WIDTH sites of `real`
 * numbers: doubles, unless the file defines SINGLE. */
#ifndef LUDWIG_LB_SIMD_H
#define LUDWIG_LB_SIMD_H
#include "sites.h"

#ifdef SINGLE
#include "floats.h"
#define PACKED "ps"
#else
#define MASK_REGISTERS
#include "csrc/simd/vectors.h"
typedef double real;
enum { WIDTH = LANES };
#define PACKED "pd" /* the suffix of x86's instructions */
#endif

typedef uint32_t words __attribute__((vector_size(WIDTH * sizeof(uint32_t))));

#ifdef SINGLE
INLINE mask has_none(words w, uint32_t unwanted) { return (w & unwanted) == 0; }
INLINE mask has_bit(words w, int bit) { return (mask)(w << (31 - bit)) < 0; }
#elif LANES == 8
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
INLINE bits widened(words w)
{
#if LANES == 4 /* one instruction, where the compiler takes four */
    return (bits)_mm256_cvtepu32_epi64((__m128i)w);
#else
    return __builtin_convertvector(w, bits);
#endif
}

INLINE mask has_none(words w, uint32_t unwanted) { return (widened(w) & unwanted) == 0; }
INLINE mask has_bit(words w, int bit) { return (mask)(widened(w) << (63 - bit)) < 0; }
#endif

/* The same pointer, but the compiler must derive what follows from it here and now.
 *
 * Left alone, it tabulates a loop's many addresses on the stack. Where loads may not pass stores of
 * unknown address (the Spectre v4 defence, which cloud hosts turn on), each look-up in that table
 * waits for the one before, and the sweep takes three times as long. */
INLINE real *pinned(real *at)
{
    __asm__ volatile("" : "+r"(at));
    return at;
}

/* The same vector, computed here and now. AVX2 has 16 registers for 19 populations, and the compiler
 * spills fewer if it may not put off the sums that free them. It cannot see through this either. */
INLINE vec settled(vec v)
{
#if defined(__x86_64__) && LANES < 8
    __asm__ volatile("" : "+x"(v));
#endif
    return v;
}

/* The start of a sum. The compiler may drop an addition of -0, but not one of +0. */
#define NOTHING splat(-0.0)

/* sum + c * v, for a constant c of -1, 0 or 1. */
INLINE vec plus(vec sum, int c, vec v) { return c > 0 ? sum + v : c < 0 ? sum - v : sum; }

/* sum + c * v, for a constant c from -2 to 2. The product is exact, so fusing it changes no bit. But
 * it moves the work to the units that multiply, which a collision otherwise leaves idle. */
INLINE vec plus_fused(vec sum, int c, vec v)
{
#if LANES == 4
    const vec factor = splat(c < 0 ? -c : c);
    if (c > 0) __asm__("vfmadd231" PACKED " %2, %1, %0" : "+x"(sum) : "x"(v), "x"(factor));
    if (c < 0) __asm__("vfnmadd231" PACKED " %2, %1, %0" : "+x"(sum) : "x"(v), "x"(factor));
    return sum;
#else
    return plus(sum, c, c * c == 4 ? v + v : v);
#endif
}

#endif
