/* The collision of a vector of sites, in registers. */
#ifndef LUDWIG_LB_COLLISION_H
#define LUDWIG_LB_COLLISION_H
#include "simd.h"

#define REAL(x) ((real)(x))

/* rho = sum f, j = sum f c, s = sum f (cc - I/3). */
typedef struct {
    vec rho, j[3], s[TENSOR];
} moments;

/* Moments as their shares in a diagonal population: times 1/36, 1/12, and 1/8 on the diagonal of s
 * and 1/4 off it. The collision folds those factors into its rates. */
typedef moments shares;

INLINE real share_of_stress(int e) { return ROW[e] == COLUMN[e] ? 1.0 / 8 : 1.0 / 4; }

typedef struct {
    vec shear, bulk;         /* the rates at which the stress relaxes */
    vec keep_even, keep_odd; /* 1 - rate, for the three scalar ghosts and for the two vectors */
    vec keep[2];             /* the share of 1 - shear, on the diagonal and off it */
    vec eighth, forcing;     /* shear / 8 and (2 - shear) / 4 */
    vec excess;              /* the share of (shear - bulk) / 3 */
    vec half_even, half_odd; /* half of keep_even and keep_odd */
    vec odd_share;           /* the share of 1 - keep_odd */
} rates;

INLINE rates rates_for(const lb_fluid *fluid, vec tau_shear, vec tau_bulk)
{
    rates r = {.shear = 1 / (REAL(0.5) + tau_shear), .bulk = 1 / (REAL(0.5) + tau_bulk)};
    if (fluid->scheme != LB_M10) r.keep_even = r.keep_odd = 1 - r.shear;
    if (fluid->scheme == LB_TRT) {
        /* (1 / shear - 1/2) (1 / rate - 1/2) = 3/16, which puts a flat wall exactly half way. */
        vec rate = 2 * tau_shear / (tau_shear + REAL(3.0 / 8));
        if (fluid->ludwig_defect) rate += REAL(0.5);
        r.keep_odd = 1 - choose(greater(rate, splat(2.0)), splat(2.0), rate);
    }
    r.keep[0] = (1 - r.shear) / 8, r.keep[1] = (1 - r.shear) / 4;
    r.eighth = r.shear / 8, r.forcing = (2 - r.shear) / 4;
    r.excess = (r.shear - r.bulk) * REAL(1.0 / 24);
    r.half_even = r.keep_even / 2, r.half_odd = r.keep_odd / 2;
    r.odd_share = (1 - r.keep_odd) * REAL(1.0 / 12);
    return r;
}

/* A force, and the multiples of it that a collision needs. */
typedef struct {
    vec whole[3], half[3], share[3], drive[3];
} forces;

/* Additions of these are not compiled. */
INLINE forces no_forces(void)
{
    forces none;
    UNROLLED (int a = X; a <= Z; a++)
        none.whole[a] = none.half[a] = none.share[a] = none.drive[a] = NOTHING;
    return none;
}

INLINE forces forces_of(const vec force[3], const rates *r)
{
    forces all;
    UNROLLED (int a = X; a <= Z; a++) {
        all.whole[a] = force[a];
        all.half[a] = REAL(0.5) * force[a];
        all.share[a] = REAL(1.0 / 12) * force[a];
        all.drive[a] = r->forcing * force[a];
    }
    return all;
}

/* Two opposite populations: that of a velocity p from 1 to PAIRS, and that of Q - p. */
typedef struct {
    vec ahead, back;
} pair;

/* Moments in the making. Opposite populations enter the even ones by their sum, and the odd by
 * their difference. Sums are grouped by coordinate plane, which keeps the chains short. */
typedef struct {
    vec sum[PAIRS + 1], difference[PAIRS + 1];
    vec plane[TENSOR], flow[3][3];
    moments m;
} gathering;

/* Take in the pair p, after those before it, and work out all that it completes. The stress is left
 * unfinished, and costs nothing, unless it is wanted. */
INLINE void gather(gathering *g, int p, pair f, bool stress)
{
    f = (pair){settled(f.ahead), settled(f.back)}; /* loaded once, and not for each use */
    g->sum[p] = settled(f.ahead + f.back);
    g->difference[p] = settled(f.ahead - f.back);
    UNROLLED (int e = 3; e < TENSOR; e++) {
        const int a = ROW[e], b = COLUMN[e], q = RISING[e];
        if (p != FALLING[e]) continue;
        g->plane[e] = settled(g->sum[q] + g->sum[p]);
        g->m.s[e] = g->sum[q] - g->sum[p];
        if (stress) g->m.s[e] = settled(g->m.s[e]);
        g->flow[a][b] = settled(g->difference[q] + g->difference[p]);
        g->flow[b][a] = settled(g->difference[q] - g->difference[p]);
    }
    static const int LAST[3] = {5, 8, 9}; /* the last pair that moves along each axis */
    UNROLLED (int a = X; a <= Z; a++) {
        const int b = (a + 1) % 3, c = (a + 2) % 3;
        if (p != LAST[a]) continue;
        g->m.j[a] = settled(g->difference[ALONG[a]] + (g->flow[a][b] + g->flow[a][c]));
        g->m.s[a] = g->sum[ALONG[a]] + (g->plane[ENTRY[a][b]] + g->plane[ENTRY[a][c]]);
        if (stress || a == X) g->m.s[a] = settled(g->m.s[a]);
    }
}

INLINE moments gathered(const gathering *g, vec resting)
{
    moments m = g->m;
    m.rho = ((resting + g->sum[ALONG[Y]]) + m.s[X]) + (g->sum[ALONG[Z]] + g->plane[ENTRY[Y][Z]]);
    UNROLLED (int a = X; a <= Z; a++) m.s[a] -= m.rho * REAL(1.0 / 3);
    return m;
}

INLINE shares shares_of(const moments *m)
{
    shares part = {.rho = REAL(1.0 / 36) * m->rho};
    UNROLLED (int a = X; a <= Z; a++) part.j[a] = REAL(1.0 / 12) * m->j[a];
    UNROLLED (int e = 0; e < TENSOR; e++) part.s[e] = share_of_stress(e) * m->s[e];
    return part;
}

/* f = w [rho + 3 c.j + 4.5 (cc - I/3):s] has a part that is even in c, and one that is odd. */
INLINE vec isotropic_part(const shares *m)
{
    return m->rho - REAL(1.0 / 3) * (m->s[X] + m->s[Y] + m->s[Z]);
}

INLINE vec even_part(const shares *m, int p)
{
    vec part = isotropic_part(m);
    UNROLLED (int e = 0; e < TENSOR; e++) part = plus(part, C[p][ROW[e]] * C[p][COLUMN[e]], m->s[e]);
    return p == 0 ? 12 * part : speed2(p) == 1 ? part + part : part;
}

INLINE vec odd_part(const shares *m, int p)
{
    vec part = NOTHING;
    UNROLLED (int a = X; a <= Z; a++) part = plus(part, C[p][a], m->j[a]);
    return speed2(p) == 1 ? part + part : part;
}

/* The momentum joins axis by axis. Rounding a small steady force into f has a bias that depends on
 * that order, and this one keeps the total momentum of a long run within 2e-12 of Ludwig's. */
INLINE pair pair_of(const shares *m, int p)
{
    const vec even = even_part(m, p);
    pair f = {even, even};
    int axes = 0;
    UNROLLED (int a = X; a <= Z; a++) {
        const int c = speed2(p) == 1 ? 2 * C[p][a] : C[p][a];
        if (c && ++axes < speed2(p))
            f = (pair){plus(even, c, m->j[a]), plus(even, -c, m->j[a])};
        else
            f = (pair){plus_fused(f.ahead, c, m->j[a]), plus_fused(f.back, -c, m->j[a])};
    }
    return f;
}

INLINE void set_pair(vec f[Q], int p, pair both) { f[p] = both.ahead, f[Q - p] = both.back; }

INLINE void populations_of(const shares *m, vec f[Q])
{
    f[0] = even_part(m, 0);
    UNROLLED (int p = 1; p <= PAIRS; p++) set_pair(f, p, pair_of(m, p));
}

/* The velocity u = (j + F/2) / rho, and the `drive` for which
 *     4 (u drive + drive u) = shear rho uu + (2 - shear) (uF + Fu) */
typedef struct {
    vec momentum[3], u[3], drive[3];
} motion;

/* `volume` is 1 / rho. */
INLINE motion motion_of(const moments *m, vec volume, const rates *r, const forces *force)
{
    motion v;
    UNROLLED (int a = X; a <= Z; a++) {
        v.momentum[a] = m->j[a] + force->half[a];
        v.u[a] = v.momentum[a] * volume;
        v.drive[a] = r->eighth * v.momentum[a] + force->drive[a];
    }
    return v;
}

INLINE vec driven_stress(const motion *v, int e)
{
    const int a = ROW[e], b = COLUMN[e];
    return a == b ? v->u[a] * v->drive[a] : v->u[a] * v->drive[b] + v->u[b] * v->drive[a];
}

/* With D = s - rho uu - P and T = I tr D / 3:
 *     j' = j + F        s' = s - shear (D - T) - bulk T + (2 - shear) (uF + Fu)
 * `pressure` is P, or NULL. Unless the rates are `unequal`, T drops out. */
INLINE shares relaxed(const moments *m, const rates *r, const motion *v, const forces *force,
                      const vec *pressure, bool unequal)
{
    shares after = {.rho = REAL(1.0 / 36) * m->rho};
    UNROLLED (int a = X; a <= Z; a++) after.j[a] = REAL(1.0 / 12) * (m->j[a] + force->whole[a]);
    UNROLLED (int e = 0; e < TENSOR; e++) {
        after.s[e] = r->keep[ROW[e] != COLUMN[e]] * m->s[e] + driven_stress(v, e);
        if (pressure) after.s[e] += share_of_stress(e) * r->shear * pressure[e];
    }
    if (unequal) {
        vec trace = NOTHING;
        UNROLLED (int a = X; a <= Z; a++)
            trace += (pressure ? m->s[a] - pressure[a] : m->s[a]) - v->momentum[a] * v->u[a];
        UNROLLED (int a = X; a <= Z; a++) after.s[a] += r->excess * trace;
    }
    return after;
}

/* The ghosts are what is left of f without its ten moments, so they need not be computed:
 * f' = populations(after - keep before) + keep f, for the even and the odd part. */
INLINE shares less_what_is_kept(const moments *before, const shares *after, const rates *r)
{
    const shares old = shares_of(before);
    shares m = {.rho = after->rho - r->keep_even * old.rho};
    UNROLLED (int a = X; a <= Z; a++) m.j[a] = after->j[a] - r->keep_odd * old.j[a];
    UNROLLED (int e = 0; e < TENSOR; e++) m.s[e] = after->s[e] - r->keep_even * old.s[e];
    return m;
}

/* The same, if all even modes relax at one rate and there is no P. Then s cancels. */
INLINE shares two_rates(const moments *before, const rates *r, const motion *v, const forces *force)
{
    shares m = {.rho = REAL(2.0 / 9) * r->eighth * before->rho};
    UNROLLED (int a = X; a <= Z; a++) m.j[a] = r->odd_share * before->j[a] + force->share[a];
    UNROLLED (int e = 0; e < TENSOR; e++) m.s[e] = driven_stress(v, e);
    return m;
}

INLINE vec resting_with_ghosts(const shares *m, const rates *r, vec old)
{
    return even_part(m, 0) + r->keep_even * old;
}

INLINE pair pair_with_ghosts(const shares *m, const rates *r, int p, pair old)
{
    const vec even = even_part(m, p) + r->half_even * (old.ahead + old.back);
    const vec odd = odd_part(m, p) + r->half_odd * (old.ahead - old.back);
    return (pair){even + odd, even - odd};
}

INLINE void populations_with_ghosts(const shares *m, const rates *r, vec f[Q])
{
    f[0] = resting_with_ghosts(m, r, f[0]);
    UNROLLED (int p = 1; p <= PAIRS; p++)
        set_pair(f, p, pair_with_ghosts(m, r, p, (pair){f[p], f[Q - p]}));
}

/* Ludwig takes the moment of the ghost G = (2c^2 - 3)(3c_z^2 - c^2) c_z without population 4. Each
 * population gets the share w G / sum(w G^2) of what is kept of that `error`. */
enum { DROPPED_POPULATION = 4 };
INLINE void add_defect(vec error, vec f[Q])
{
    UNROLLED (int p = 1; p < Q; p++) {
        const int c2 = speed2(p), cz = C[p][Z];
        if (cz) f[p] += REAL(1.5 * weight(p) * ((2 * c2 - 3) * (3 * cz * cz - c2) * cz)) * error;
    }
}

/* From the moments `after` the collision and the old populations, those of bgk or trt. */
INLINE void populations_by_scheme(const lb_fluid *fluid, const moments *before, const shares *after,
                                  const rates *r, vec rest, vec f[Q])
{
    const vec dropped = f[DROPPED_POPULATION] + REAL(weight(DROPPED_POPULATION)) * rest;
    const shares fresh = less_what_is_kept(before, after, r);
    populations_with_ghosts(&fresh, r, f);
    if (fluid->ludwig_defect) add_defect(r->keep_odd * dropped, f);
}

/* The populations that carry phi: J' = J - (J - phi u) / (M + 1/2), a second moment of
 * phi uu + mu I, and phi itself all in the population at rest. */
INLINE void collide_order(const vec j[3], vec phi, vec mu, const vec u[3], real rate, vec h[Q])
{
    moments m = {.rho = splat(0.0)};
    UNROLLED (int a = X; a <= Z; a++) m.j[a] = j[a] - rate * (j[a] - phi * u[a]);
    UNROLLED (int e = 0; e < TENSOR; e++)
        m.s[e] = plus(phi * u[ROW[e]] * u[COLUMN[e]], ROW[e] == COLUMN[e], mu);
    const shares parts = shares_of(&m);
    populations_of(&parts, h);
    h[0] += phi;
}

#endif
