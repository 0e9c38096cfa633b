/* What follows from Q and its derivatives, outside the time step's main pass. */
#include "stretch.h"

#define EACH_STRETCH(lc, at, box)                                                                  \
    FOR_EACH_ROW (box, i, j)                                                                       \
        for (ptrdiff_t next = (box)->lo[2];                                                        \
             next < (box)->hi[2] && (differentiate(lc, at, i, j, next, (box)->hi[2]), true);       \
             next += STRETCH)

/* The stress of a stretch, in a buffer of its own. */
INLINE stress_row stress_of(const lc_fluid *lc, stretch *at, stress_parts parts,
                            double buffer[9 * STRETCH])
{
    const stress_row out = {buffer - at->first, STRETCH};
    find_field(lc, at, &lc->composition.phi);
    find_stress(lc, at, &lc->composition.phi, parts, out);
    return out;
}

/* Store no further than the stretch's end, beyond which there may be ghosts. */
INLINE void put(const stretch *at, const lb_array *out, int component, ptrdiff_t k, vec v)
{
    double *row = row_of(out, at->i, at->j) + component * out->component;
    store_fluid(lanes_at(NULL, k, at->end), row + k, v);
}

static void put_energy(const lc_fluid *lc, stretch *at, const lb_array *out)
{
    find_field(lc, at, &lc->composition.phi);
    EACH_VECTOR (s, k, at, at->end) {
        const distortion d = distortion_of(s, lc->q);
        const matrix q = whole(s->q), square = product(&q, &q);
        const vec elastic = 0.5 * lc->k * squared(&d);
        put(at, out, 0, k, bulk_energy(lc->a0, splat(lc->gamma), s->q, &square));
        put(at, out, 1, k, elastic);
        put(at, out, 2, k, s->local_energy + elastic);
    }
}

static void put_divergence(stretch *at, bool times_q, const lb_array *out)
{
    EACH_VECTOR (s, k, at, at->end) {
        const distortion d = distortion_of(s, 0.0);
        const matrix q = whole(s->q);
        AXES (a) put(at, out, a, k, times_q ? inner(q.m[a], d.v) : d.v[a]);
    }
}

/* The collision takes the entries on and above the diagonal. */
static void put_stress(const lc_fluid *lc, stretch *at, bool relaxed, const lb_array *out)
{
    double buffer[9 * STRETCH];
    const stress_parts parts = relaxed ? (stress_parts){1.0, 0.0} : forcing_parts(lc);
    const stress_row p = stress_of(lc, at, parts, buffer);
    for (int e = 0; e < (relaxed ? TENSOR : 9); e++) {
        const double *entry = relaxed ? entry_of(p, ROW[e], COLUMN[e]) : entry_of(p, e / 3, e % 3);
        for (ptrdiff_t k = at->first; k < at->end; k += LANES) put(at, out, e, k, load(entry + k));
    }
}

static void evaluate(const lc_fluid *lc, enum lc_measure what, const lb_array *out, const lb_box *box)
{
    stretch at = {0};
    EACH_STRETCH (lc, &at, box) {
        if (what == LC_ENERGY)
            put_energy(lc, &at, out);
        else if (what == LC_DIVERGENCE || what == LC_FLEXURE)
            put_divergence(&at, what == LC_FLEXURE, out);
        else
            put_stress(lc, &at, what == LC_RELAXED, out);
    }
}

VECTORISED void lc_evaluate(const lc_fluid *lc, enum lc_measure what, const lb_array *out,
                            const lb_box *box)
{
    IN_THREADS (box, part) evaluate(lc, what, out, &part);
}

/* Site by site, so that the sums have the same bits on every partition. */
static void sum_distortion(const lc_fluid *lc, const lb_box *box, lb_sum sums[2])
{
    lb_sum mine[2] = {0};
    stretch at = {0};
    EACH_STRETCH (lc, &at, box)
        EACH_VECTOR (s, k, &at, at.end) {
            const distortion d = distortion_of(s, 0.0);
            const vec twist = contracted(&d.t, s->q), square = squared(&d);
            for (int lane = 0; lane < LANES && k + lane < at.end; lane++) {
                add_exactly(mine, twist[lane]);
                add_exactly(mine + 1, square[lane]);
            }
        }
    for (int n = 0; n < 2; n++) merge(sums + n, mine + n);
}

VECTORISED void lc_sum_distortion(const lc_fluid *lc, const lb_box *box, lb_sum sums[2])
{
    IN_THREADS (box, part) sum_distortion(lc, &part, sums);
}

/* The couple stress: what a face along axis b passes on besides the moment of its force. For the
 * symmetric part L of k M_b, that is e_aij (LQ - QL)_ij. With it, fluid and particle together keep
 * their angular momentum. G_b is the difference across the face itself, as in the anchoring: twice
 * the mean of the two differences, less the one behind. `at` is one vector of sites. */
static void couple_of(const lc_fluid *lc, const stretch *at, int b, int side, vec couple[3])
{
    const double *behind = row_in(&lc->source, at) + at->first - side * lc->source.step[b];
    const lanes sites = lanes_of(links_in(lc, at) + at->first);
    const mask open = has_none(sites.words, lc->anchored ? face_bit(b, -side) : 0);
    sites_q s = at->sites[0];
    ENTRIES (e) {
        const vec difference = (double)side * (s.q[e] - load(behind + e * lc->source.component));
        s.gradient[b][e] = 2.0 * s.gradient[b][e] - only(open, difference);
    }
    const distortion d = distortion_of(&s, lc->q);
    const matrix m = conjugate(&d, b), q = whole(s.q);
    matrix twice;
    AXES (i) AXES (j) twice.m[i][j] = m.m[i][j] + m.m[j][i];
    const matrix lq = product(&twice, &q);
    AXES (a) couple[a] = lc->k * (lq.m[(a + 1) % 3][(a + 2) % 3] - lq.m[(a + 2) % 3][(a + 1) % 3]);
}

/* A face that leads into a particle along c gives it P.c. */
static void push_faces(const lc_fluid *lc, stretch *at, double *loads)
{
    const lc_surfaces *surfaces = &lc->surfaces;
    const uint32_t *links = links_in(lc, at);
    double buffer[9 * STRETCH];
    const stress_row stress = stress_of(lc, at, forcing_parts(lc), buffer);
    for (int face = 0; face < 6; face++) {
        const int b = face / 2, side = face % 2 ? 1 : -1;
        if (!(lanes_of(links + at->first).any & face_bit(b, side))) continue;
        vec couple[3];
        couple_of(lc, at, b, side, couple);
        for (ptrdiff_t k = at->first; k < at->end; k++) {
            const place site = place_of(&lc->source, at->i, at->j, k);
            const colloid *p = particle_at(surfaces, beside(site, b, side));
            if (!p || links[k] == SOLID) continue;
            double *sums = loads + 6 * (p - surfaces->copies), arm[3], force[3];
            arm_to(surfaces, p, site, arm);
            arm[b] += 0.5 * side;
            AXES (a) force[a] = side * entry_of(stress, a, b)[k];
            AXES (a) {
                const int i = (a + 1) % 3, j = (a + 2) % 3;
                sums[a] += force[a];
                sums[3 + a] += arm[i] * force[j] - arm[j] * force[i] + side * couple[a][k - at->first];
            }
        }
    }
}

INLINE bool touches_particle(const lc_fluid *lc, place site)
{
    bool found = false;
    AXES (a)
        found |= particle_at(&lc->surfaces, beside(site, a, 1)) ||
                 particle_at(&lc->surfaces, beside(site, a, -1));
    return found;
}

VECTORISED void lc_push_particles(const lc_fluid *lc, const lb_box *box, double *loads)
{
    stretch at = {0};
    FOR_EACH_ROW (box, i, j) {
        const uint32_t *links = links_of(&lc->surfaces.links, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k++) {
            if (!(links[k] & face_bits()) || !touches_particle(lc, place_of(&lc->source, i, j, k)))
                continue;
            differentiate(lc, &at, i, j, k, lesser(k + LANES, box->hi[2]));
            push_faces(lc, &at, loads);
            k += LANES - 1;
        }
    }
}
