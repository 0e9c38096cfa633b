/* Anchoring: the differences of Q across solid faces, and the energy of the surfaces.
 *
 * With g_c for the derivative along c, the difference X across a solid face with the normal n obeys
 *
 *     kappa sym_ab [n_c g_cab + n_b g_cac - n_c g_acb] + c_ab = 0,
 *
 * where g is X along the face's own axis, and the mean of the two differences along the others.
 * That is six equations for each of up to three faces, whose matrix depends only on the pattern of
 * the normals: the sum of 3^a (n_a + 1). Python inverts the 27 matrices once. */
#include <math.h>

#include "anchoring.h"

typedef struct {
    double m[3][3];
} tensor;

static tensor tensor_at(const lb_array *q, place site)
{
    const double *at = (const double *)q->at + offset_at(q, site);
    tensor t;
    ENTRIES (e) t.m[FIRST[e]][SECOND[e]] = t.m[SECOND[e]][FIRST[e]] = at[e * q->component];
    t.m[Z][Z] = -t.m[X][X] - t.m[Y][Y];
    return t;
}

#define EACH_PAIR(a, b) AXES (a) AXES (b)

/* Q + A I / 2, which has no part along the normal of a planar surface. */
static tensor raised(tensor q, double bulk_order)
{
    AXES (a) q.m[a][a] += 0.5 * bulk_order;
    return q;
}

/* Q less the order that a surface with the normal nu prefers. */
static tensor misfit(const lc_anchoring *anchoring, double bulk_order, tensor q, const double nu[3])
{
    if (anchoring->kind != LC_PLANAR) {
        const double *n = anchoring->kind == LC_FIXED ? anchoring->director : nu;
        EACH_PAIR (a, b) q.m[a][b] -= 0.5 * bulk_order * (3.0 * n[a] * n[b] - (a == b));
        return q;
    }
    /* What a projection on the surface takes from T = Q + A I / 2 is nu t + t nu - (nu.t) nu nu. */
    const tensor whole = raised(q, bulk_order);
    double t[3] = {0}, normal = 0.0;
    EACH_PAIR (a, b) t[a] += whole.m[a][b] * nu[b];
    AXES (a) normal += nu[a] * t[a];
    EACH_PAIR (a, b) q.m[a][b] = nu[a] * t[b] + t[a] * nu[b] - normal * nu[a] * nu[b];
    return q;
}

/* c / kappa, where
 * c_ab = -kappa q0 m_g (e_agh Q_hb + e_bgh Q_ha) - w1 (Q - Q0)_ab - 2 w2 (tr T^2 - 9A^2/4) T_ab */
static tensor surface_term(const lc_surfaces *s, const lc_anchoring *anchoring, tensor q,
                           const double m[3], const double nu[3])
{
    if (anchoring->kind == LC_NONE) return (tensor){0};
    const tensor excess = misfit(anchoring, s->bulk_order, q, nu), t = raised(q, s->bulk_order);
    double square = -2.25 * s->bulk_order * s->bulk_order;
    tensor twist, c;
    EACH_PAIR (a, b) {
        const int g = (a + 1) % 3, h = (a + 2) % 3;
        twist.m[a][b] = m[g] * q.m[h][b] - m[h] * q.m[g][b];
        square += t.m[a][b] * t.m[a][b];
    }
    const double first = anchoring->w1 / s->kappa, second = 2.0 * anchoring->w2 * square / s->kappa;
    EACH_PAIR (a, b)
        c.m[a][b] = -s->q0 * (twist.m[a][b] + twist.m[b][a]) - first * excess.m[a][b] -
                    second * t.m[a][b];
    return c;
}

/* A vector of length 0 stays as it is. */
static void normalise(double v[3])
{
    const double length = sqrt(v[X] * v[X] + v[Y] * v[Y] + v[Z] * v[Z]);
    if (length > 0.0) AXES (a) v[a] /= length;
}

static void radial(const lc_surfaces *s, const colloid *p, place site, double nu[3])
{
    arm_to(s, p, site, nu);
    normalise(nu);
}

/* 3d_7pt_solid: the term of one face, from its own solid. */
static tensor term_of_face(const lc_surfaces *s, tensor q, place site, int axis, int normal)
{
    const colloid *p = particle_at(s, beside(site, axis, -normal));
    double n[3] = {0}, nu[3];
    n[axis] = normal;
    if (!p) return surface_term(s, &s->walls, q, n, n);
    radial(s, p, site, nu);
    return surface_term(s, &s->particles, q, n, nu);
}

/* s7_anchoring: one term for all of a site's faces, from the sum of their normals. */
static tensor term_of_site(const lc_surfaces *s, tensor q, place site, const int normals[3])
{
    double nu[3] = {normals[X], normals[Y], normals[Z]};
    place inside = site;
    bool wall = false;
    AXES (a) {
        wall |= normals[a] && !particle_at(s, beside(site, a, -normals[a]));
        inside.at[a] -= normals[a];
    }
    if (wall) {
        normalise(nu);
        return surface_term(s, &s->walls, q, nu, nu);
    }
    const colloid *p = particle_at(s, inside);
    if (!p) return (tensor){0};
    radial(s, p, site, nu);
    return surface_term(s, &s->particles, q, nu, nu);
}

/* The elastic part of the equations, six for each axis, from the differences into the fluid
 * (`open`, summed over the faces of an axis) and those across its solid face. */
static void elastic_terms(const int normals[3], const tensor open[3], const tensor across[3],
                          double terms[LC_UNKNOWNS])
{
    tensor g[3];
    AXES (c) EACH_PAIR (a, b) g[c].m[a][b] = 0.5 * (open[c].m[a][b] + across[c].m[a][b]);
    AXES (n) {
        double *out = terms + n * TENSOR, v[3] = {0};
        if (!normals[n]) {
            memset(out, 0, TENSOR * sizeof *out);
            continue;
        }
        const tensor *d[3] = {g + X, g + Y, g + Z};
        d[n] = across + n;
        EACH_PAIR (a, c) v[a] += d[c]->m[a][c];
        UNROLLED (int e = 0; e < TENSOR; e++) {
            const int a = ROW[e], b = COLUMN[e];
            const double mixed = (b == n ? v[a] : 0.0) + (a == n ? v[b] : 0.0) -
                                 (d[a]->m[n][b] + d[b]->m[n][a]);
            out[e] = normals[n] * (d[n]->m[a][b] + 0.5 * mixed);
        }
    }
}

/* The unknowns of an axis without a solid face keep a row of the identity. */
void lc_anchoring_matrix(int pattern, double matrix[LC_UNKNOWNS * LC_UNKNOWNS])
{
    const int normals[3] = {pattern % 3 - 1, pattern / 3 % 3 - 1, pattern / 9 - 1};
    for (int unknown = 0; unknown < LC_UNKNOWNS; unknown++) {
        const int axis = unknown / TENSOR, a = ROW[unknown % TENSOR], b = COLUMN[unknown % TENSOR];
        tensor none[3] = {0}, across[3] = {0};
        double column[LC_UNKNOWNS];
        across[axis].m[a][b] = across[axis].m[b][a] = normals[axis] != 0;
        elastic_terms(normals, none, across, column);
        if (!normals[axis]) column[unknown] = 1.0;
        for (int row = 0; row < LC_UNKNOWNS; row++) matrix[row * LC_UNKNOWNS + unknown] = column[row];
    }
}

/* The traceless difference across each solid face. */
static void solve(const lc_surfaces *s, const int normals[3], const double terms[LC_UNKNOWNS],
                  double across[3][TENSOR])
{
    const int pattern = (normals[X] + 1) + 3 * (normals[Y] + 1) + 9 * (normals[Z] + 1);
    const double *inverse = s->inverses + pattern * LC_UNKNOWNS * LC_UNKNOWNS;
    for (int n = X; n <= Z; n++) {
        double *x = across[n];
        memset(x, 0, TENSOR * sizeof *x);
        if (!normals[n]) continue;
        for (int other = X; other <= Z; other++) {
            if (!normals[other]) continue;
            const double *block = inverse + TENSOR * (n * LC_UNKNOWNS + other);
            UNROLLED (int e = 0; e < TENSOR; e++)
                UNROLLED (int f = 0; f < TENSOR; f++)
                    x[e] -= block[e * LC_UNKNOWNS + f] * terms[other * TENSOR + f];
        }
        const double mean = (x[X] + x[Y] + x[Z]) / 3.0;
        AXES (a) x[a] -= mean;
    }
}

void anchored_derivatives(const lc_surfaces *s, const lb_array *field, place site, uint32_t links,
                          double gradient[3][FIVE], double laplacian[FIVE])
{
    const tensor q = tensor_at(field, site), none[3] = {0};
    tensor open[3] = {0};
    int normals[3];
    ENTRIES (e) laplacian[e] = 0.0;
    for (int n = X; n <= Z; n++) {
        normals[n] = !(links & face_bit(n, 1)) - !(links & face_bit(n, -1));
        for (int side = -1; side <= 1; side += 2) {
            if (links & face_bit(n, side)) continue;
            const tensor next = tensor_at(field, beside(site, n, side));
            EACH_PAIR (a, b) open[n].m[a][b] += side * (next.m[a][b] - q.m[a][b]);
            ENTRIES (e) laplacian[e] += next.m[FIRST[e]][SECOND[e]] - q.m[FIRST[e]][SECOND[e]];
        }
    }

    double terms[LC_UNKNOWNS], across[3][TENSOR];
    elastic_terms(normals, open, none, terms);
    tensor c = s->shared_term ? term_of_site(s, q, site, normals) : none[X];
    for (int n = X; n <= Z; n++) {
        if (!normals[n]) continue;
        if (!s->shared_term) c = term_of_face(s, q, site, n, normals[n]);
        UNROLLED (int e = 0; e < TENSOR; e++) terms[n * TENSOR + e] += c.m[ROW[e]][COLUMN[e]];
    }
    solve(s, normals, terms, across);
    AXES (n) ENTRIES (e) {
        const double x = across[n][ENTRY[FIRST[e]][SECOND[e]]];
        gradient[n][e] = 0.5 * (open[n].m[FIRST[e]][SECOND[e]] + x);
        laplacian[e] -= normals[n] * x;
    }
}

/* As Ludwig's log has it: w1 |Q - Q0|^2 / 2 + w2 sum_ab (T_ab^2 - 9A^2/4)^2 / 2. */
static double surface_energy(const lc_surfaces *s, const lc_anchoring *anchoring, tensor q,
                             const double nu[3])
{
    const tensor excess = misfit(anchoring, s->bulk_order, q, nu), t = raised(q, s->bulk_order);
    double first = 0.0, second = 0.0;
    EACH_PAIR (a, b) {
        const double off = t.m[a][b] * t.m[a][b] - 2.25 * s->bulk_order * s->bulk_order;
        first += excess.m[a][b] * excess.m[a][b];
        second += off * off;
    }
    return 0.5 * (anchoring->w1 * first + anchoring->w2 * second);
}

double lc_wall_energy(const lc_surfaces *s, const lb_array *q, const lb_box *box, int axis)
{
    const double nu[3] = {axis == X, axis == Y, axis == Z};
    double sum = 0.0;
    FOR_EACH_ROW (box, i, j)
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k++)
            sum += surface_energy(s, &s->walls, tensor_at(q, place_of(q, i, j, k)), nu);
    return sum;
}

void lc_particle_energy(const lc_surfaces *s, const lb_array *q, const lb_box *box, double sums[2])
{
    FOR_EACH_ROW (box, i, j) {
        const uint32_t *links = links_of(&s->links, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k++) {
            const place site = place_of(q, i, j, k);
            for (int face = 0; links[k] & face_bits() && face < 6; face++) {
                const colloid *p = particle_at(s, beside(site, face / 2, face % 2 ? 1 : -1));
                if (!p) continue;
                double nu[3];
                radial(s, p, site, nu);
                sums[0] += surface_energy(s, &s->particles, tensor_at(q, site), nu);
                sums[1] += 1.0;
            }
        }
    }
}
