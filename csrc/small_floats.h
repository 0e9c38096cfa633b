/* The two floating-point types of 16 bits, which not every compiler has. Both round to even. */
#ifndef PGASHALO_SMALL_FLOATS_H
#define PGASHALO_SMALL_FLOATS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* IEEE binary16: sign, 5 bits of exponent, 10 of fraction. */
enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, HALF_ONE = 1 << 10 };

static inline double from_half(uint16_t half) {
    int bits = half & ~HALF_SIGN, exponent = bits / HALF_ONE, fraction = bits % HALF_ONE;
    double value = bits > HALF_INFINITY    ? NAN
                   : bits == HALF_INFINITY ? INFINITY
                   : exponent == 0         ? ldexp(fraction, -24)
                                           : ldexp(HALF_ONE + fraction, exponent - 25);
    return half & HALF_SIGN ? -value : value;
}

static inline uint16_t to_half(double value) {
    if (isnan(value)) return HALF_NAN;
    int sign = signbit(value) ? HALF_SIGN : 0;
    double size = fabs(value);
    if (size >= 0x1p16) return (uint16_t)(sign | HALF_INFINITY);
    int exponent = size < 0x1p-14 ? -14 : ilogb(size);
    /* Rounding the fraction up to 2 carries into the exponent, as it should. */
    return (uint16_t)(sign | ((exponent + 14) * HALF_ONE + (int)rint(ldexp(size, 10 - exponent))));
}

/* bfloat16 is the upper half of a float. */
enum { BFLOAT_NAN = 0x7fc0, BFLOAT_BELOW_HALFWAY = 0x7fff };

static inline float from_bfloat(uint16_t upper) {
    const uint32_t bits = (uint32_t)upper << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint16_t to_bfloat(float value) {
    if (isnan(value)) return BFLOAT_NAN;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits + BFLOAT_BELOW_HALFWAY + (bits >> 16 & 1)) >> 16);
}

#endif
