/* Thermal noise: each site's generator, and what it adds to a collision. */
#ifndef LUDWIG_LB_NOISE_H
#define LUDWIG_LB_NOISE_H
#include "collision.h"
#include "links.h"

enum { GENERATOR = 4 }; /* words of state, which are the components of an array */

/* Advance Marsaglia's KISS generator of each fluid site, and return its 32 bits. */
INLINE bits draw(uint32_t *state, ptrdiff_t component, lanes sites)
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
    return __builtin_convertvector(next[1] + (next[0] ^ ((next[2] << 16) + next[3])), bits);
}

/* One of the ten values in a draw. Three bits choose from -b+, -b-, 0, 0, 0, 0, b-, b+, with
 * b± = sqrt(2 ± sqrt 2), whose first five moments are those of the normal distribution. */
INLINE vec deviate(bits drawn, int n)
{
    const int lowest = 2 + 3 * n;
    const bits large = (bits)splat(sqrt(2.0 + sqrt(2.0)));
    const bits small = (bits)splat(sqrt(2.0 - sqrt(2.0)));
    const bits changes = drawn ^ drawn >> 1; /* where a bit differs from the next */
    const bits is_large = (changes >> lowest & 1) - 1, is_not_zero = (changes >> (lowest + 1) & 1) - 1;
    const bits sign = ~drawn << (61 - lowest) & (bits)splat(-0.0);
    return (vec)(((small ^ (is_large & (small ^ large))) | sign) & is_not_zero);
}

/* The sizes of the kicks, for modes that relax at certain rates. */
typedef struct {
    vec shear, bulk, even, odd;
} amplitudes;

INLINE amplitudes amplitudes_for(const rates *r, double energy)
{
    return (amplitudes){
        root(energy / 3 * r->shear * (2.0 - r->shear)),
        root(2 * energy / 3 * r->bulk * (2.0 - r->bulk)),
        root(3 * energy * (1.0 - r->keep_even * r->keep_even)),
        root(3 * energy * (1.0 - r->keep_odd * r->keep_odd)),
    };
}

/* With a random symmetric R, of which m is a third of the trace, s gains shear R off the diagonal
 * and sqrt 2 shear (R - m) + bulk m on it. */
INLINE void kick_stress(bits drawn, const amplitudes *size, shares *after)
{
    static const int ORDER[TENSOR] = {0, 3, 5, 1, 2, 4}; /* R is drawn row by row */
    vec r[TENSOR];
    UNROLLED (int e = 0; e < TENSOR; e++) r[e] = deviate(drawn, ORDER[e]);
    const vec diagonal = sqrt(2.0) * size->shear;
    const vec isotropic = (size->bulk - diagonal) * (1.0 / 3) * (r[X] + r[Y] + r[Z]);
    UNROLLED (int e = 0; e < TENSOR; e++)
        after->s[e] += share_of_stress(e) *
                       (ROW[e] == COLUMN[e] ? diagonal * r[e] + isotropic : size->shear * r[e]);
}

/* The nine ghost modes are chi1, chi1 c, chi2, chi2 c and chi3. */
enum { GHOSTS = 9 };

INLINE bool is_odd_ghost(int k) { return k % 4; }

INLINE int ghost_polynomial(int k, int p)
{
    const int c2 = speed2(p), x = C[p][X], y = C[p][Y], z = C[p][Z];
    if (k == GHOSTS - 1) return 3 * c2 * c2 - 6 * c2 + 1;
    const int chi = (2 * c2 - 3) * (k < 4 ? 3 * z * z - c2 : y * y - x * x);
    return is_odd_ghost(k) ? chi * C[p][k % 4 - 1] : chi;
}

/* The mode G gains a deviate times its amplitude times sqrt N, where N = sum w G^2. */
INLINE void kick_ghosts(bits drawn, const amplitudes *size, vec f[Q])
{
    static const double NORM[GHOSTS] = {4. / 3, 2. / 3, 2. / 3, 2. / 3, 4. / 9,
                                        2. / 9, 2. / 9, 2. / 9, 2.};
    vec kick[GHOSTS];
    UNROLLED (int k = 0; k < GHOSTS; k++) {
        const vec amplitude = is_odd_ghost(k) ? size->odd : size->even;
        kick[k] = deviate(drawn, k) * (amplitude * (1 / sqrt(NORM[k])));
    }
    f[0] += weight(0) * kick[GHOSTS - 1];
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        vec part[2] = {NOTHING, NOTHING}; /* even and odd in c */
        UNROLLED (int k = 0; k < GHOSTS; k++)
            if (ghost_polynomial(k, p))
                part[is_odd_ghost(k)] += weight(p) * ghost_polynomial(k, p) * kick[k];
        f[p] += part[0] + part[1];
        f[Q - p] += part[0] - part[1];
    }
}

#endif
