/* Four sites at a time, in the compiler's portable vectors.
 *
 * No multiplication is fused with an addition, and every site takes the same operations in the
 * same order. So results are the same to the last bit on every processor and every partition. */
#ifndef LUDWIG_LB_SIMD_H
#define LUDWIG_LB_SIMD_H
#include <stdbool.h>
#include <string.h>

#include "api.h"

#define INLINE static inline __attribute__((always_inline))
/* Loops over axes and velocities are unrolled, so that their tables become constants. */
#define UNROLLED _Pragma("GCC unroll 27") for

/* Define the function `name` as `name##_body`, compiled for each instruction set. */
#if defined(__x86_64__)
#define DISPATCH(name, parameters, arguments)                                                      \
    __attribute__((target("avx512f,avx512vl,avx512dq"))) static void name##_avx512 parameters      \
    {                                                                                              \
        name##_body arguments;                                                                     \
    }                                                                                              \
    __attribute__((target("avx2"))) static void name##_avx2 parameters { name##_body arguments; }  \
    void name parameters                                                                           \
    {                                                                                              \
        if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq"))              \
            name##_avx512 arguments;                                                               \
        else if (__builtin_cpu_supports("avx2"))                                                   \
            name##_avx2 arguments;                                                                 \
        else                                                                                       \
            name##_body arguments;                                                                 \
    }
#else
#define DISPATCH(name, parameters, arguments)                                                      \
    void name parameters { name##_body arguments; }
#endif

enum { LANES = 4 };
typedef double vec __attribute__((vector_size(LANES * sizeof(double))));
typedef int64_t mask __attribute__((vector_size(LANES * sizeof(double))));
typedef uint64_t bits __attribute__((vector_size(LANES * sizeof(double))));
typedef double unaligned_vec __attribute__((vector_size(sizeof(vec)), aligned(sizeof(double))));

INLINE vec splat(double x) { return (vec){x, x, x, x}; }
INLINE vec load(const double *at) { return *(const unaligned_vec *)at; }
INLINE void store(double *at, vec v) { *(unaligned_vec *)at = v; }
/* Moving a bit to the sign lets one instruction choose by it. */
INLINE mask has_bit(bits words, int bit) { return (mask)(words << (63 - bit)) < 0; }
INLINE vec only(mask where, vec v) { return (vec)(where & (mask)v); }
INLINE double total(vec v) { return (v[0] + v[1]) + (v[2] + v[3]); }

INLINE vec choose(mask where, vec yes, vec no)
{
    return (vec)((where & (mask)yes) | (~where & (mask)no));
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
