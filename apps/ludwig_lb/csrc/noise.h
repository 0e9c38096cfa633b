/* Thermal noise: each site's generator, and what it adds to a collision. */
#ifndef LUDWIG_LB_NOISE_H
#define LUDWIG_LB_NOISE_H
#include "collision.h"
#include "links.h"

enum { GENERATOR = 4 }; /* words of state, which are the components of an array */

/* Advance Marsaglia's KISS generator of each fluid site, and return its 32 bits. */
INLINE words next_bits(uint32_t *state, ptrdiff_t component, lanes sites)
{
    words old[GENERATOR];
    UNROLLED (int n = 0; n < GENERATOR; n++) memcpy(old + n, state + n * component, sizeof *old);
    words shifted = old[1] ^ old[1] << 17;
    shifted ^= shifted >> 13;
    const words next[GENERATOR] = {
        69069 * old[0] + 1234567,
        shifted ^ shifted << 5,
        36969 * (old[2] & 0xffff) + (old[2] >> 16),
        18000 * (old[3] & 0xffff) + (old[3] >> 16),
    };
    const words idle = sites.any & SOLID ? -(sites.words & SOLID) : (words){0};
    UNROLLED (int n = 0; n < GENERATOR; n++) {
        const words kept = (old[n] & idle) | (next[n] & ~idle);
        memcpy(state + n * component, &kept, sizeof kept);
    }
    return next[1] + (next[0] ^ ((next[2] << 16) + next[3]));
}

/* A draw has ten values. From bit 2 on, each three bits choose from -b+, -b-, 0, 0, 0, 0, b-, b+,
 * with b± = sqrt(2 ± sqrt 2), whose first five moments are those of the normal distribution. */
#define B_PLUS 1.8477590650225735
#define B_MINUS 0.7653668647301795
#define EACH_VALUE(F, x)                                                                           \
    F(-B_PLUS, x), F(-B_MINUS, x), F(0, x), F(0, x), F(0, x), F(0, x), F(B_MINUS, x), F(B_PLUS, x)

#if LANES == 8
typedef bits drawn;

INLINE drawn drawn_from(words random) { return __builtin_convertvector(random, bits); }

INLINE vec deviate(drawn d, int n)
{
#define ALONE(value, unused) value
    return _mm512_permutexvar_pd((__m512i)(d >> (2 + 3 * n)), (vec){EACH_VALUE(ALONE, )});
}
#else
/* Narrower vectors look up two lanes at a time, which leaves the vector units to the collision. So
 * the two lanes' bits of a value are put side by side: the even values, and then the odd ones. */
typedef uint64_t lane_pairs __attribute__((vector_size(sizeof(words))));
typedef struct {
    lane_pairs by_parity[2];
} drawn;

INLINE drawn drawn_from(words random)
{
    const uint64_t first = 0707070707, second = first << 3;
    const lane_pairs d = (lane_pairs)random;
    return (drawn){{(d >> 2 & first) | (d >> 31 & second), (d >> 5 & first) | (d >> 34 & second)}};
}

INLINE vec deviate(drawn d, int n)
{
#define BOTH(first, second) {first, second}
#define WITH(second) EACH_VALUE(BOTH, second)
    static const double TABLE[64][2] __attribute__((aligned(16))) = {
        WITH(-B_PLUS), WITH(-B_MINUS), WITH(0), WITH(0), WITH(0), WITH(0), WITH(B_MINUS), WITH(B_PLUS)};
    const double *values[LANES / 2];
    UNROLLED (int half = 0; half < LANES / 2; half++)
        values[half] = TABLE[d.by_parity[n % 2][half] >> 6 * (n / 2) & 63];
#if LANES == 4
    return _mm256_loadu2_m128d(values[1], values[0]);
#else
    return load(values[0]);
#endif
}
#endif

INLINE drawn draw(uint32_t *state, ptrdiff_t component, lanes sites)
{
    return drawn_from(next_bits(state, component, sites));
}

/* The nine ghost modes G are chi1, chi1 c, chi2, chi2 c and chi3. */
enum { CHI1 = 0, CHI2 = 4, CHI3 = 8, GHOSTS };

/* The sizes of the kicks, as shares in a diagonal population. */
typedef struct {
    vec shear, diagonal, isotropic, ghost[GHOSTS];
} amplitudes;

/* A mode that relaxes at the rate w keeps its variance with kicks in proportion to sqrt(w (2 - w)).
 * That of G is also in proportion to sqrt N, where N is the weighted sum of G^2. */
INLINE amplitudes amplitudes_for(const rates *r, double energy)
{
    static const double NORM[GHOSTS] = {4. / 3, 2. / 3, 2. / 3, 2. / 3, 4. / 9,
                                        2. / 9, 2. / 9, 2. / 9, 2.};
    const vec shear = root(energy / 3 * r->shear * (2.0 - r->shear));
    const vec bulk = root(2 * energy / 3 * r->bulk * (2.0 - r->bulk));
    const vec even = root(3 * energy * (1.0 - r->keep_even * r->keep_even));
    const vec odd = root(3 * energy * (1.0 - r->keep_odd * r->keep_odd));
    amplitudes size = {
        .shear = share_of_stress(ENTRY[X][Y]) * shear,
        .diagonal = share_of_stress(X) * sqrt(2.0) * shear,
        .isotropic = share_of_stress(X) / 3 * (bulk - sqrt(2.0) * shear),
    };
    UNROLLED (int k = 0; k < GHOSTS; k++) size.ghost[k] = (k % 4 ? odd : even) * (1 / (36 * sqrt(NORM[k])));
    return size;
}

/* With a random symmetric R, of which m is a third of the trace, s gains shear R off the diagonal
 * and sqrt 2 shear (R - m) + bulk m on it. */
INLINE void kick_stress(drawn d, const amplitudes *size, shares *after)
{
    static const int ORDER[TENSOR] = {0, 3, 5, 1, 2, 4}; /* R is drawn row by row */
    vec r[TENSOR];
    UNROLLED (int e = 0; e < TENSOR; e++) r[e] = deviate(d, ORDER[e]);
    const vec isotropic = size->isotropic * (r[X] + r[Y] + r[Z]);
    UNROLLED (int e = 0; e < TENSOR; e++)
        after->s[e] += ROW[e] == COLUMN[e] ? size->diagonal * r[e] + isotropic : size->shear * r[e];
}

INLINE int chi(int which, int p)
{
    const int c2 = speed2(p), x = C[p][X], y = C[p][Y], z = C[p][Z];
    if (which == CHI3) return 3 * c2 * c2 - 6 * c2 + 1;
    return (2 * c2 - 3) * (which == CHI1 ? 3 * z * z - c2 : y * y - x * x);
}

INLINE vec plus_times(vec sum, int c, vec v) { return c * c > 1 ? sum + (double)c * v : plus(sum, c, v); }

/* The populations of some moments and of a kick to each ghost mode. The two pairs in a coordinate
 * plane have the same chi, and so share most of the sums. */
INLINE void populations_with_kicks(drawn d, const amplitudes *size, const shares *m, vec f[Q])
{
    vec kick[GHOSTS];
    UNROLLED (int k = 0; k < GHOSTS; k++) kick[k] = size->ghost[k] * deviate(d, k);
    const vec isotropic = isotropic_part(m);
    f[0] = 12 * (isotropic + kick[CHI3]);
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        vec even = plus_times(isotropic, chi(CHI3, p), kick[CHI3]), odd = NOTHING;
        UNROLLED (int k = CHI1; k <= CHI2; k += CHI2) even = plus_times(even, chi(k, p), kick[k]);
        UNROLLED (int e = 0; e < TENSOR; e++) even = plus(even, C[p][ROW[e]] * C[p][COLUMN[e]], m->s[e]);
        UNROLLED (int a = X; a <= Z; a++) {
            vec slope = m->j[a];
            UNROLLED (int k = CHI1; k <= CHI2; k += CHI2)
                slope = plus_times(slope, chi(k, p), kick[k + 1 + a]);
            odd = plus(odd, C[p][a], slope);
        }
        if (speed2(p) == 1) even += even, odd += odd;
        set_pair(f, p, (pair){even + odd, even - odd});
    }
}

/* Add those kicks alone. */
INLINE void kick_ghosts(drawn d, const amplitudes *size, vec f[Q])
{
    vec kicks[Q];
    populations_with_kicks(d, size, &(shares){0}, kicks);
    UNROLLED (int p = 0; p < Q; p++) f[p] += kicks[p];
}

#endif
