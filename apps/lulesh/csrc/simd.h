/* `real` holds one value for each of LANES neighbours along x. The including file sets LANES and,
 * on x86, INTRINSIC(op), which names that width's instruction. */
#include <math.h>
#include <string.h>

#include "api.h"

#define INLINE static inline __attribute__((always_inline))
#define ROLLED _Pragma("GCC unroll 1")
#define EACH(index, count) _Pragma("GCC unroll 8") for (int index = 0; index < (count); index++)

typedef double real __attribute__((vector_size(8 * LANES)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));
typedef int64_t mask __attribute__((vector_size(8 * LANES))); /* what comparisons give */

INLINE real splat(double value) { return value - (real){0}; }

INLINE real load(const double *from) {
    real value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* Not memcpy, which might alias anything and would have every stride loaded again. */
INLINE void store(double *to, real value) {
    typedef real unaligned __attribute__((aligned(8)));
    *(unaligned *)to = value;
}

INLINE real only(mask where, real value) { return (real)(where & (mask)value); }

INLINE real choose(mask where, real yes, real no) {
    return (real)((where & (mask)yes) | (~where & (mask)no));
}

INLINE real magnitude(real value) { return (real)((bits)value & ~(bits)splat(-0.0)); }

#ifdef INTRINSIC
INLINE real least(real a, real b) { return INTRINSIC(min)(a, b); }
INLINE real most(real a, real b) { return INTRINSIC(max)(a, b); }
INLINE real root(real value) { return INTRINSIC(sqrt)(value); }
#else
INLINE real least(real a, real b) { return choose(a < b, a, b); }
INLINE real most(real a, real b) { return choose(a > b, a, b); }
INLINE real root(real value) {
    EACH(lane, LANES) value[lane] = sqrt(value[lane]);
    return value;
}
#endif

/* 0 where |value| < threshold. */
INLINE real cut(real value, double threshold) {
    return only(~(magnitude(value) < threshold), value);
}

/* value^(-1/3), to round-off, for a positive value. */
INLINE real inverse_cube_root(real value) {
    /* A double's upper word is nearly linear in its logarithm, so a constant minus a third of it
     * is within 3.5% of the answer. Adding 2^52 converts between integers and doubles. */
    const double integers = 0x1p52, offset = 0x553ef0ff;
    real word = (real)((bits)value >> 32 | (bits)splat(integers)) - integers;
    real y = (real)((bits)(word * (-1.0 / 3) + (offset + integers)) << 32);
    /* The answer is y (1 - r)^(-1/3). Four terms of that series leave an error of order r^4. */
    EACH(step, 2) {
        real r = 1 - (value * y) * (y * y);
        y += (y * r) * (1.0 / 3 + r * (2.0 / 9 + r * (14.0 / 81)));
    }
    return y;
}

/* first, first + 1, ... */
INLINE real counting_from(int64_t first) {
    real lanes = {0};
    EACH(lane, LANES) lanes[lane] = lane;
    return lanes + (double)first;
}

/* Each lane's lower neighbour: the last lane of `before`, then all but the last of `now`. */
INLINE real lower_neighbours(real before, real now) {
#if LANES == 2
#define SHIFTED_LANES 1, 2
#elif LANES == 4
#define SHIFTED_LANES 3, 4, 5, 6
#else
#define SHIFTED_LANES 7, 8, 9, 10, 11, 12, 13, 14
#endif
#ifdef __clang__
    return __builtin_shufflevector(before, now, SHIFTED_LANES);
#else
    return __builtin_shuffle(before, now, (mask){SHIFTED_LANES});
#endif
}

INLINE double least_lane(real value) {
    double result = value[0];
    EACH(lane, LANES) result = value[lane] < result ? value[lane] : result;
    return result;
}

INLINE double most_lane(real value) { return -least_lane(-value); }
