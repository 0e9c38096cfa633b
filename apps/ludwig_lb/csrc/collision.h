/* The collision of a vector of sites, in registers. */
#ifndef LUDWIG_LB_COLLISION_H
#define LUDWIG_LB_COLLISION_H
#include "simd.h"

/* rho = sum f, j = sum f c, s = sum f (cc - I/3). */
typedef struct {
    vec rho, j[3], s[TENSOR];
} moments;

typedef struct {
    vec shear, bulk;         /* the rates at which the stress relaxes */
    vec keep_even, keep_odd; /* 1 - rate, for the three scalar ghosts and for the two vectors */
} rates;

INLINE rates rates_for(const lb_fluid *fluid, vec tau_shear, vec tau_bulk)
{
    const enum lb_scheme scheme = fluid->scheme;
    rates r = {1.0 / (0.5 + tau_shear), 1.0 / (0.5 + tau_bulk), splat(0.0), splat(0.0)};
    if (scheme != LB_M10) r.keep_even = r.keep_odd = 1.0 - r.shear;
    if (scheme == LB_TRT) {
        /* (1 / shear - 1/2) (1 / rate - 1/2) = 3/16, which puts a flat wall exactly half way. */
        vec rate = 2.0 * tau_shear / (tau_shear + 3.0 / 8.0);
        if (fluid->ludwig_defect) rate += 0.5;
        r.keep_odd = 1.0 - choose(greater(rate, splat(2.0)), splat(2.0), rate);
    }
    return r;
}

/* Opposite populations enter the even moments by their sum, and the odd by their difference.
 * Sums are grouped by coordinate plane, since long chains of additions would set the pace. */
INLINE moments moments_of(const vec f[Q])
{
    moments m;
    vec axis[3], plane[TENSOR], flow[3][3];
    UNROLLED (int e = 3; e < TENSOR; e++) {
        const int a = ROW[e], b = COLUMN[e], p = RISING[e], q = FALLING[e];
        vec rising = f[p] + f[Q - p], falling = f[q] + f[Q - q];
        plane[e] = rising + falling;
        m.s[e] = rising - falling;
        rising = f[p] - f[Q - p], falling = f[q] - f[Q - q];
        flow[a][b] = rising + falling;
        flow[b][a] = rising - falling;
    }
    UNROLLED (int a = X; a <= Z; a++) {
        const int b = (a + 1) % 3, c = (a + 2) % 3, p = ALONG[a];
        axis[a] = f[p] + f[Q - p];
        m.j[a] = (f[p] - f[Q - p]) + (flow[a][b] + flow[a][c]);
        m.s[a] = axis[a] + (plane[ENTRY[a][b]] + plane[ENTRY[a][c]]);
    }
    m.rho = ((f[0] + axis[Y]) + (axis[Z] + plane[ENTRY[Y][Z]])) + m.s[X];
    UNROLLED (int a = X; a <= Z; a++) m.s[a] -= m.rho * (1.0 / 3);
    return m;
}

/* f = w [rho + 3 c.j + 4.5 (cc - I/3):s], split into the parts that are even and odd in c. */
INLINE vec isotropic_part(const moments *m) { return m->rho - 1.5 * (m->s[X] + m->s[Y] + m->s[Z]); }

INLINE vec even_part(const moments *m, int p)
{
    const double w = weight(p);
    vec part = w * isotropic_part(m);
    UNROLLED (int e = 0; e < TENSOR; e++) {
        const double factor = ROW[e] == COLUMN[e] ? 4.5 * w : 9.0 * w;
        part = plus(part, C[p][ROW[e]] * C[p][COLUMN[e]], factor * m->s[e]);
    }
    return part;
}

INLINE vec odd_part(const moments *m, int p)
{
    vec part = NOTHING;
    UNROLLED (int a = X; a <= Z; a++) part = plus(part, C[p][a], 3.0 * weight(p) * m->j[a]);
    return part;
}

/* The momentum joins axis by axis. Rounding a small steady force into f has a bias that depends on
 * that order, and this one keeps the total momentum of a long run within 2e-12 of Ludwig's. */
INLINE void populations_of(const moments *m, vec f[Q])
{
    f[0] = even_part(m, 0);
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        f[p] = f[Q - p] = even_part(m, p);
        UNROLLED (int a = X; a <= Z; a++) {
            vec odd = 3.0 * weight(p) * m->j[a];
            f[p] = plus(f[p], C[p][a], odd);
            f[Q - p] = plus(f[Q - p], -C[p][a], odd);
        }
    }
}

/* u = (j + F/2) / rho */
INLINE void velocity_of(const moments *m, const vec force[3], vec u[3])
{
    vec volume = 1.0 / m->rho;
    UNROLLED (int a = X; a <= Z; a++) u[a] = (m->j[a] + 0.5 * force[a]) * volume;
}

/* With D = s - rho uu - P and T = I tr D / 3:
 *     j' = j + F        s' = s - shear (D - T) - bulk T + (2 - shear) (uF + Fu)
 * `pressure` is P, or NULL. */
INLINE moments relaxed(const moments *m, const rates *r, const vec u[3], const vec force[3],
                       const vec *pressure)
{
    moments after = {.rho = m->rho};
    vec drive[3], trace = NOTHING; /* shear rho uu + (2 - shear) (uF + Fu) = u drive + drive u */
    UNROLLED (int a = X; a <= Z; a++) {
        vec momentum = m->j[a] + 0.5 * force[a];
        after.j[a] = m->j[a] + force[a];
        drive[a] = 0.5 * r->shear * momentum + (2.0 - r->shear) * force[a];
        trace += (pressure ? m->s[a] - pressure[a] : m->s[a]) - momentum * u[a];
    }
    UNROLLED (int e = 0; e < TENSOR; e++) {
        const int a = ROW[e], b = COLUMN[e];
        after.s[e] = (1.0 - r->shear) * m->s[e] + (u[a] * drive[b] + u[b] * drive[a]);
        if (pressure) after.s[e] += r->shear * pressure[e];
        if (a == b) after.s[e] += (r->shear - r->bulk) * (1.0 / 3) * trace;
    }
    return after;
}

/* The ghost whose moment Ludwig takes without population 4: G = (2c^2 - 3)(3c_z^2 - c^2) c_z.
 * This is the share w G / sum(w G^2) of it that population p gets. */
enum { DROPPED_POPULATION = 4 };
INLINE double share_of_defect(int p)
{
    const int c2 = speed2(p), cz = C[p][Z];
    return 1.5 * weight(p) * ((2 * c2 - 3) * (3 * cz * cz - c2) * cz);
}

/* The ghosts are what is left of f without its ten moments, so they need not be computed:
 * f' = populations(after) + keep (f - populations(before)), for the even and the odd part. */
INLINE void populations_with_ghosts(const moments *before, const moments *after, const rates *r,
                                    bool ludwig_defect, vec f[Q])
{
    moments m = {.rho = after->rho - r->keep_even * before->rho};
    UNROLLED (int a = X; a <= Z; a++) m.j[a] = after->j[a] - r->keep_odd * before->j[a];
    UNROLLED (int e = 0; e < TENSOR; e++) m.s[e] = after->s[e] - r->keep_even * before->s[e];
    vec defect = ludwig_defect ? r->keep_odd * f[DROPPED_POPULATION] : splat(0.0);

    f[0] = even_part(&m, 0) + r->keep_even * f[0];
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        vec even = even_part(&m, p) + 0.5 * r->keep_even * (f[p] + f[Q - p]);
        vec odd = odd_part(&m, p) + 0.5 * r->keep_odd * (f[p] - f[Q - p]);
        if (C[p][Z]) odd += share_of_defect(p) * defect;
        f[p] = even + odd;
        f[Q - p] = even - odd;
    }
}

/* The populations that carry phi: J' = J - (J - phi u) / (M + 1/2), a second moment of
 * phi uu + mu I, and phi itself all in the population at rest. */
INLINE void collide_order(vec h[Q], vec phi, vec mu, const vec u[3], double rate)
{
    moments m = moments_of(h);
    m.rho = splat(0.0);
    UNROLLED (int a = X; a <= Z; a++) m.j[a] -= rate * (m.j[a] - phi * u[a]);
    UNROLLED (int e = 0; e < TENSOR; e++)
        m.s[e] = plus(phi * u[ROW[e]] * u[COLUMN[e]], ROW[e] == COLUMN[e], mu);
    populations_of(&m, h);
    h[0] += phi;
}

#endif
