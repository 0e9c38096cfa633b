/* The Nernst-Planck equation. From a site to the next along an axis, each species has the flux
 *
 *     J = (u + u')(n + n') / 4 + D (1 + exp(-d)) (n - n' exp(d)) / 2,
 *
 * where d is the rise of its energy in kT. So Boltzmann's distribution has no flux, exactly. Each
 * face is worked out once and kept for the site above it, which makes the ions' number exact too. */
#include "api.h"
#include "apps/ludwig_lb/csrc/links.h"
#include "apps/ludwig_lb/csrc/threads.h"

enum { SPECIES = ELECTRO_SPECIES };

/* A row of each field. */
typedef struct {
    const double *chi, *ions, *phi, *u;
} row;

INLINE row row_at(const electro *e, ptrdiff_t i, ptrdiff_t j)
{
    return (row){row_of(&e->chi, i, j), row_of(&e->ions, i, j), row_of(&e->phi, i, j),
                 row_of(&e->u, i, j)};
}

/* The fluxes through the faces above the sites from k on. If the species are `mirrored`, the second
 * one's d is minus the first one's. */
INLINE void fluxes(const electro *e, bool mirrored, const row *r, ptrdiff_t k, int a,
                   vec flux[SPECIES])
{
    const vec rise = load(r->chi + k + e->chi.step[a]) - load(r->chi + k) - e->applied[a];
    vec speed = splat(0.0), mixing = splat(0.0), up = splat(1.0), down = up;
    if (r->u) {
        const double *u = r->u + k + a * e->u.component;
        speed = 0.25 * (load(u) + load(u + e->u.step[a]));
    }
    if (!mirrored && r->phi) mixing = load(r->phi + k + e->phi.step[a]) - load(r->phi + k);
    UNROLLED (int s = 0; s < SPECIES; s++) {
        if (mirrored && s) {
            const vec other = up;
            up = down;
            down = other;
        } else {
            up = exponential(mirrored ? e->valency[s] * rise
                                      : e->valency[s] * rise + e->solvation[s] * mixing);
            down = 1.0 / up;
        }
        const double *at = r->ions + k + s * e->ions.component;
        const vec here = load(at), there = load(at + e->ions.step[a]);
        flux[s] = speed * (here + there) +
                  0.5 * e->diffusivity[s] * (1.0 + down) * (here - there * up);
    }
}

/* A row of faces keeps the species `pitch` apart, and has room for a vector at each end. */
INLINE ptrdiff_t pitch_of(const lb_box *box) { return box->hi[2] - box->lo[2] + 2 * LB_WIDEST; }

INLINE void keep_fluxes(const electro *e, bool mirrored, row r, int a, ptrdiff_t k, ptrdiff_t end,
                        double *faces, ptrdiff_t pitch)
{
    for (; k < end; k += LANES) {
        vec flux[SPECIES];
        fluxes(e, mirrored, &r, k, a, flux);
        UNROLLED (int s = 0; s < SPECIES; s++) store(faces + s * pitch + k, flux[s]);
    }
}

/* One thread's pass. */
typedef struct {
    electro e;
    lb_array next;
    double fraction;
    bool watch;
    int axis[3]; /* along the two outer loops and the row */
    ptrdiff_t pitch;
    double *below[3]; /* the fluxes through the faces below this row, by the same axes */
    vec turnover, probe;
} pass;

/* `flux` has those above the sites, by the loops' axes. */
INLINE void settle(pass *p, const row *r, double *next, ptrdiff_t k, lanes sites,
                   vec flux[3][SPECIES])
{
    UNROLLED (int s = 0; s < SPECIES; s++) {
        vec loss = NOTHING, traffic = NOTHING;
        UNROLLED (int loop = 0; loop < 3; loop++) {
            double *kept = p->below[loop] + s * p->pitch + k;
            vec in = load(kept), out = flux[loop][s];
            if (loop < 2) store(kept, out);
            if (sites.any) {
                const int along = ALONG[p->axis[loop]];
                out = only(has_none(sites.words, SOLID | 1u << along), out);
                in = only(has_none(sites.words, SOLID | 1u << opposite(along)), in);
            }
            loss += out - in;
            if (p->watch) traffic += magnitude(out) + magnitude(in);
        }
        const vec density = load(r->ions + k + s * p->e.ions.component) - p->fraction * loss;
        store(next + k + s * p->next.component, density);
        p->probe += loss;
        if (p->watch) {
            const vec share = p->fraction * traffic / magnitude(density);
            p->turnover = choose(greater(share, p->turnover), share, p->turnover); /* not 0 / 0 */
        }
    }
}

INLINE void move_row(pass *p, bool mirrored, const lb_box *box, ptrdiff_t i, ptrdiff_t j)
{
    const electro *e = &p->e;
    const ptrdiff_t first = box->lo[2], end = box->hi[2];
    const row r = row_at(e, i, j);
    const uint32_t *links = links_of(&e->links, i, j);
    double *next = row_of(&p->next, i, j);
    for (int loop = 0; loop < 3; loop++) {
        const bool known = loop == 0 ? i > box->lo[0] : loop == 1 && j > box->lo[1];
        if (known) continue;
        const int along = loop == 2;
        keep_fluxes(e, mirrored, row_at(e, i - (loop == 0), j - (loop == 1)), p->axis[loop],
                    first - along, end, p->below[loop] + along, p->pitch);
    }
    for (ptrdiff_t k = first; k < end; k += LANES) {
        vec flux[3][SPECIES];
        UNROLLED (int loop = 0; loop < 2; loop++) fluxes(e, mirrored, &r, k, p->axis[loop], flux[loop]);
        UNROLLED (int s = 0; s < SPECIES; s++) flux[2][s] = load(p->below[2] + s * p->pitch + k + 1);
        if (all_clear(links, k, end))
            settle(p, &r, next, k, ALL_CLEAR, flux);
        else
            settle(p, &r, next, k, at_most(lanes_at(links, k, end), ~0u), flux);
    }
}

static void move_part(pass p, double *scratch, const lb_box *box, electro_findings *findings)
{
    const electro *e = &p.e;
    const bool mirrored = e->valency[0] == -e->valency[1] && !e->solvation[0] && !e->solvation[1];
    const ptrdiff_t size = SPECIES * p.pitch;
    scratch -= box->lo[2];
    p.below[2] = scratch;
    p.below[1] = scratch + size;
    FOR_EACH_ROW (box, i, j) {
        p.below[0] = scratch + (2 + j - box->lo[1]) * size;
        if (mirrored)
            move_row(&p, true, box, i, j);
        else
            move_row(&p, false, box, i, j);
    }
#pragma omp critical(electro_findings)
    {
        findings->turnover = fmax(findings->turnover, most_lane(p.turnover));
        findings->probe += total(p.probe);
    }
}

INLINE ptrdiff_t scratch_of(const lb_box *box)
{
    return (2 + box->hi[1] - box->lo[1]) * SPECIES * pitch_of(box);
}

VECTORISED ptrdiff_t electro_scratch(const lb_box *box) { return scratch_of(box); }

VECTORISED void electro_move_ions(const electro *e, const lb_array *next, double fraction, int watch,
                                  double *scratch, const lb_box *box, electro_findings *findings)
{
    const bool flat = !e->chi.step[Z];
    const pass p = {*e, *next, fraction, watch, {flat ? Z : X, flat ? X : Y, flat ? Y : Z},
                    .pitch = pitch_of(box)};
    IN_THREADS (box, part) move_part(p, scratch + thread_number() * scratch_of(box), &part, findings);
}
