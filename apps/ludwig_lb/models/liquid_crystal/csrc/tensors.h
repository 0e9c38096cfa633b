/* The free energy, the molecular field and the stress of a vector of sites.
 *
 * G_cab = d_c Q_ab, V_a = G_bab, C_ab = e_acd G_cdb, T = C + 2qQ, R = Q + I/3, and <M> is the
 * symmetric traceless part of M. */
#ifndef LUDWIG_LB_TENSORS_H
#define LUDWIG_LB_TENSORS_H
#include "anchoring.h"

/* What is known at a vector of sites. */
typedef struct {
    vec q[FIVE], gradient[3][FIVE], laplacian[FIVE];
    vec h[FIVE];
    vec local_energy; /* the free energy density, less its elastic part */
} sites_q;

INLINE matrix whole(const vec t[FIVE])
{
    return (matrix){{{t[XX], t[XY], t[XZ]}, {t[XY], t[YY], t[YZ]}, {t[XZ], t[YZ], -(t[XX] + t[YY])}}};
}

/* The five numbers whose products with the stored entries of any t add up to a:t. */
INLINE void dual(const matrix *a, vec out[FIVE])
{
    ENTRIES (e) {
        const int i = FIRST[e], j = SECOND[e];
        out[e] = i == j ? a->m[i][i] - a->m[Z][Z] : a->m[i][j] + a->m[j][i];
    }
}

INLINE vec paired(const vec a[FIVE], const vec t[FIVE])
{
    return (a[XX] * t[XX] + a[XY] * t[XY]) + (a[XZ] * t[XZ] + a[YY] * t[YY]) + a[YZ] * t[YZ];
}

INLINE vec contracted(const matrix *a, const vec t[FIVE])
{
    vec weights[FIVE];
    dual(a, weights);
    return paired(weights, t);
}

typedef struct {
    vec v[3];
    matrix t;
} distortion;

/* V, and C + 2 `pitch` Q. */
INLINE distortion distortion_of(const sites_q *s, double pitch)
{
    const matrix q = whole(s->q);
    const matrix g[3] = {whole(s->gradient[X]), whole(s->gradient[Y]), whole(s->gradient[Z])};
    distortion d;
    AXES (a) {
        const int b = (a + 1) % 3, c = (a + 2) % 3;
        d.v[a] = g[X].m[a][X] + g[Y].m[a][Y] + g[Z].m[a][Z];
        AXES (e) d.t.m[a][e] = (g[b].m[c][e] - g[c].m[b][e]) + 2.0 * pitch * q.m[a][e];
    }
    return d;
}

/* |V|^2 + |T|^2 */
INLINE vec squared(const distortion *d)
{
    return (inner(d->v, d->v) + inner(d->t.m[X], d->t.m[X])) +
           (inner(d->t.m[Y], d->t.m[Y]) + inner(d->t.m[Z], d->t.m[Z]));
}

/* The derivative of (|V|^2 + |T|^2) / 2 by G_b: delta_bc V_d + e_bcg T_gd. */
INLINE matrix conjugate(const distortion *d, int b)
{
    const int c = (b + 1) % 3, g = (b + 2) % 3;
    matrix m;
    AXES (e) {
        m.m[b][e] = d->v[e];
        m.m[c][e] = d->t.m[g][e];
        m.m[g][e] = -d->t.m[c][e];
    }
    return m;
}

/* -tr Q^2 / 6 - tr Q^3 / 3 + (tr Q^2)^2 / 4: the part of the bulk energy that grows with gamma. */
INLINE vec ordering_energy(const vec q[FIVE], const matrix *square)
{
    const vec second = trace(square);
    return second * (0.25 * second - 1.0 / 6) - (1.0 / 3) * contracted(square, q);
}

INLINE vec bulk_energy(double a0, vec gamma, const vec q[FIVE], const matrix *square)
{
    return a0 * (0.5 * trace(square) + gamma * ordering_energy(q, square));
}

/* H = -A0 (1 - gamma/3 + gamma tr Q^2) Q + A0 gamma <Q^2> + k lap Q - 4kq <C> - 4kq^2 Q */
INLINE void molecular_field(const lc_fluid *lc, vec gamma, sites_q *s)
{
    const matrix q = whole(s->q), square = product(&q, &q);
    const vec second = trace(&square), strength = lc->a0 * gamma;
    const vec linear = strength * (1.0 / 3 - second) - (lc->a0 + 4.0 * lc->k * lc->q * lc->q);
    s->local_energy = bulk_energy(lc->a0, gamma, s->q, &square);
    const matrix g[3] = {whole(s->gradient[X]), whole(s->gradient[Y]), whole(s->gradient[Z])};
    ENTRIES (e) {
        const int a = FIRST[e], b = SECOND[e];
        const int a1 = (a + 1) % 3, a2 = (a + 2) % 3, b1 = (b + 1) % 3, b2 = (b + 2) % 3;
        const vec curls = (g[a1].m[a2][b] - g[a2].m[a1][b]) + (g[b1].m[b2][a] - g[b2].m[b1][a]);
        const vec quadratic = plus(square.m[a][b], -(a == b), (1.0 / 3) * second);
        s->h[e] = (linear * s->q[e] + strength * quadratic) +
                  (lc->k * s->laplacian[e] - 2.0 * lc->k * lc->q * curls);
    }
}

/* The energy gains -strength v.Q.v, and so H gains strength <vv>. */
INLINE void align_with(sites_q *s, double strength, const vec v[3])
{
    matrix pair;
    AXES (a) AXES (b) pair.m[a][b] = strength * (v[a] * v[b]);
    const vec mean = (1.0 / 3) * trace(&pair);
    ENTRIES (e) s->h[e] += plus(pair.m[FIRST[e]][SECOND[e]], -(FIRST[e] == SECOND[e]), mean);
    s->local_energy -= contracted(&pair, s->q);
}

/* Which parts of the stress are wanted, each as a factor of 0 or 1. */
typedef struct {
    double symmetric, antisymmetric;
} stress_parts;

/* Less the sum of 2 xi (Q:H) R - xi (HR + RH), of QH - HQ, and of isotropic I - active Q. */
INLINE matrix aligning_pressure(const sites_q *s, double xi, stress_parts parts, vec isotropic,
                                vec active)
{
    const matrix q = whole(s->q), h = whole(s->h), qh = product(&q, &h);
    xi *= parts.symmetric;
    const vec work = 2.0 * xi * trace(&qh), along_q = active - work;
    matrix p;
    AXES (a) {
        p.m[a][a] = (along_q * q.m[a][a] + 2.0 / 3 * xi * h.m[a][a]) +
                    (2.0 * xi * qh.m[a][a] - (isotropic + (1.0 / 3) * work));
        const int b = (a + 1) % 3;
        const vec even = (along_q * q.m[a][b] + 2.0 / 3 * xi * h.m[a][b]) +
                         xi * (qh.m[a][b] + qh.m[b][a]);
        const vec odd = parts.antisymmetric * (qh.m[a][b] - qh.m[b][a]);
        p.m[a][b] = even - odd;
        p.m[b][a] = even + odd;
    }
    return p;
}

/* What a flow with the gradient W does to Q. With A for its turning, that is
 * A R + (A R)^T - 2 xi (Q:W) R, in which 2 xi Q:W is the trace of the first two terms. */
INLINE void turned_by_flow(const vec stored[FIVE], const matrix *w, double xi, vec out[FIVE])
{
    const matrix a = turning_by(w, xi);
    matrix r = whole(stored);
    AXES (i) r.m[i][i] += 1.0 / 3;
    const matrix ar = product(&a, &r);
    const vec stretch = 2.0 * trace(&ar);
    ENTRIES (e) {
        const int i = FIRST[e], j = SECOND[e];
        out[e] = (ar.m[i][j] + ar.m[j][i]) - stretch * r.m[i][j];
    }
}

#endif
