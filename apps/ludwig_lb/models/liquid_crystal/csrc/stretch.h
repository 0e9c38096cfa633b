/* The stages of the work on a stretch of a row. Each is a short loop that suits the registers, and
 * hands its tensors to the next in the first-level cache. */
#ifndef LUDWIG_LB_STRETCH_H
#define LUDWIG_LB_STRETCH_H
#include "apps/ludwig_lb/models/csrc/stencils.h"
#include "apps/ludwig_lb/models/csrc/stress.h"
#include "tensors.h"

#define STAGE static __attribute__((noinline, unused))

enum { STRETCH = 32 }; /* sites */
enum { WANTED = 16, SECOND_LEVEL = 2 };

typedef struct {
    ptrdiff_t i, j, first, end;
    const double *wanted[WANTED]; /* rows to bring into the cache meanwhile, unless the first is NULL */
    sites_q sites[STRETCH / LANES];
} stretch;

/* Each vector `s` of a stretch, and its place `k` in the row, up to `end`. */
#define EACH_VECTOR(s, k, of, end)                                                                 \
    for (ptrdiff_t k = (of)->first, once = 1; once; once = 0)                                      \
        for (sites_q *restrict s = (of)->sites; k < (end); k += LANES, s++)

INLINE ptrdiff_t lesser(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

INLINE const double *row_in(const lb_array *array, const stretch *at)
{
    return row_of(array, at->i, at->j);
}

INLINE const uint32_t *links_in(const lc_fluid *lc, const stretch *at)
{
    return links_of(&lc->surfaces.links, at->i, at->j);
}

/* Ask for half of the wanted rows. The stages that do so are busy with arithmetic, and a processor's
 * own prefetching does not keep up with so many short streams. */
INLINE void fetch(const stretch *at, int half, ptrdiff_t k)
{
    if (at->wanted[0] && k % LB_WIDEST == 0)
        UNROLLED (int n = 0; n < WANTED / 2; n++)
            __builtin_prefetch(at->wanted[half * WANTED / 2 + n] + k, 0, SECOND_LEVEL);
}

INLINE void differentiate_by(enum lb_stencil stencil, const lc_fluid *lc, stretch *at)
{
    const lb_array field = lc->source;
    const double *source = row_in(&field, at), *values = row_in(&lc->values, at);
    const ptrdiff_t end = at->end;
    for (int e = 0; e < FIVE; e++, source += field.component, values += field.component)
        EACH_VECTOR (s, k, at, end) {
            const derivatives d = derivatives_at(stencil, source + k, &field);
            s->q[e] = load(values + k);
            AXES (a) s->gradient[a][e] = d.grad[a];
            s->laplacian[e] = d.laplacian;
        }
}

/* Put right the derivatives beside solids, and make those in solids 0. */
STAGE void anchor(const lc_fluid *lc, stretch *at)
{
    const uint32_t *links = links_in(lc, at), special = SOLID | face_bits();
    EACH_VECTOR (s, k, at, at->end) {
        if (!(lanes_of(links + k).any & special)) continue;
        for (int lane = 0; lane < LANES && k + lane < at->end; lane++) {
            const uint32_t word = links[k + lane];
            if (!(word & special)) continue;
            double gradient[3][FIVE] = {0}, laplacian[FIVE] = {0};
            const place site = place_of(&lc->source, at->i, at->j, k + lane);
            if (word != SOLID)
                anchored_derivatives(&lc->surfaces, &lc->source, site, word, gradient, laplacian);
            ENTRIES (e) {
                AXES (a) s->gradient[a][e][lane] = gradient[a][e];
                s->laplacian[e][lane] = laplacian[e];
            }
        }
    }
}

STAGE void keep_stale(const lc_fluid *lc, stretch *at)
{
    double *row = row_of(&lc->stale, at->i, at->j);
    EACH_VECTOR (s, k, at, at->end) {
        const mask fluid = fluid_lanes(lanes_at(links_in(lc, at), k, at->end));
        for (int n = 0; n < 4 * FIVE; n++) {
            vec *derivative = n < FIVE ? s->laplacian + n : s->gradient[n / FIVE - 1] + n % FIVE;
            double *kept = row + k + n * lc->stale.component;
            *derivative = choose(fluid, *derivative, load(kept));
            store(kept, *derivative);
        }
    }
}

/* Start on the sites of row (i, j) from `first`, as many as fit before `end`. */
STAGE void differentiate(const lc_fluid *lc, stretch *at, ptrdiff_t i, ptrdiff_t j, ptrdiff_t first,
                         ptrdiff_t end)
{
    at->i = i, at->j = j, at->first = first, at->end = lesser(end, first + STRETCH);
    if (lc->stencil == LB_7_POINT)
        differentiate_by(LB_7_POINT, lc, at);
    else
        differentiate_by(lc->stencil, lc, at);
    if (lc->anchored && lc->surfaces.links.at) anchor(lc, at);
    if (lc->stale.at) keep_stale(lc, at);
}

/* Fill in H and the local energy. An emulsion takes gamma from `phi`. */
STAGE void find_field(const lc_fluid *fluid, stretch *at, const lb_array *phi)
{
    const lc_fluid *restrict lc = fluid;
    const lc_composition *mix = &lc->composition;
    const double *composition = row_in(phi, at), *slopes = row_in(&mix->gradient, at);
    const ptrdiff_t end = at->end;
    EACH_VECTOR (s, k, at, end) {
        fetch(at, 0, k);
        vec gamma = splat(lc->gamma);
        if (composition) gamma += mix->delta * (1.0 + load(composition + k));
        molecular_field(lc, gamma, s);
    }
    if (lc->epsilon != 0.0) {
        const vec e[3] = {splat(lc->electric[X]), splat(lc->electric[Y]), splat(lc->electric[Z])};
        EACH_VECTOR (s, k, at, end) align_with(s, lc->epsilon, e);
    }
    if (slopes)
        EACH_VECTOR (s, k, at, end) {
            vec slope[3];
            AXES (a) slope[a] = load(slopes + k + a * mix->gradient.component);
            align_with(s, -mix->w, slope);
        }
}

/* Where a stretch's stress goes: entry ab of site k is at[(3a + b) * component + k]. */
typedef struct {
    double *at;
    ptrdiff_t component;
} stress_row;

INLINE double *entry_of(stress_row out, int a, int b) { return out.at + (3 * a + b) * out.component; }

INLINE void add_to(double *at, vec v) { store(at, load(at) + v); }

/* P_ab gains k G_a:M_b - f delta_ab, with M_b the conjugate of G_b. */
STAGE void add_elastic_stress(const lc_fluid *lc, stretch *at, stress_row out)
{
    const double kappa = lc->k, pitch = lc->q;
    const ptrdiff_t end = at->end;
    EACH_VECTOR (s, k, at, end) {
        fetch(at, 1, k);
        const distortion d = distortion_of(s, pitch);
        const vec energy = s->local_energy + 0.5 * kappa * squared(&d);
        AXES (b) {
            const matrix m = conjugate(&d, b);
            vec weights[FIVE];
            dual(&m, weights);
            double *entry = pinned(entry_of(out, X, b) + k);
            AXES (a) {
                add_to(entry, plus(kappa * paired(weights, s->gradient[a]), -(a == b), energy));
                entry = pinned(entry + 3 * out.component);
            }
        }
    }
}

/* P_ab gains zeta2 (d_a pi_b + d_b pi_a), for the flexure pi. */
STAGE void add_flexural_stress(const lc_fluid *lc, stretch *at, stress_row out)
{
    const offsets to = offsets_of(&lc->flexure);
    const uint32_t *links = lc->anchored ? links_in(lc, at) : NULL;
    for (int b = X; b <= Z; b++) {
        const double *row = row_in(&lc->flexure, at) + b * lc->flexure.component;
        for (ptrdiff_t k = at->first; k < at->end; k += LANES) {
            derivatives d = derivatives_at(lc->stencil, row + k, &lc->flexure);
            AXES (a) {
                if (links) d.grad[a] = centred(row + k, &to, a, lanes_of(links + k));
                add_to(entry_of(out, a, b) + k, lc->zeta2 * d.grad[a]);
                add_to(entry_of(out, b, a) + k, lc->zeta2 * d.grad[a]);
            }
        }
    }
}

/* Write the pressure tensor. An emulsion has no elastic stress, and its activity follows `phi`. */
STAGE void find_stress(const lc_fluid *lc, stretch *at, const lb_array *phi, stress_parts parts,
                       stress_row out)
{
    const double *composition = row_in(phi, at), xi = lc->xi;
    const double zeta0 = parts.symmetric * lc->zeta0, zeta1 = parts.symmetric * lc->zeta1;
    const ptrdiff_t end = at->end;
    EACH_VECTOR (s, k, at, end) {
        vec isotropic = splat(zeta0), active = splat(zeta1);
        if (composition) {
            const vec share = 0.5 * (1.0 + load(composition + k));
            isotropic *= (-1.0 / 3) * share;
            active *= share;
        }
        const matrix p = aligning_pressure(s, xi, parts, isotropic, active);
        double *entry = out.at + k;
        AXES (a) AXES (b) store(entry = pinned(entry + (a || b ? out.component : 0)), p.m[a][b]);
    }
    if (composition || !parts.symmetric) return;
    add_elastic_stress(lc, at, out);
    if (lc->flexure.at) add_flexural_stress(lc, at, out);
}

/* The part of the stress whose divergence is the force. */
INLINE stress_parts forcing_parts(const lc_fluid *lc) { return (stress_parts){!lc->relaxed, 1.0}; }

#endif
