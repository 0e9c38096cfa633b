/* What LULESH adds to the common vectors. A `real` has a value for LANES neighbours along x. */
#include <string.h>

#include "api.h"
#include "csrc/simd/vectors.h"

#define ROLLED _Pragma("GCC unroll 1")
#define EACH(index, count) _Pragma("GCC unroll 8") for (int index = 0; index < (count); index++)

typedef vec real;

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
