/* The electric field: Gauss's law, and the forces. Solids get no special treatment in either. */
#include "api.h"
#include "apps/ludwig_lb/csrc/links.h"
#include "apps/ludwig_lb/csrc/threads.h"

/* A vector of sites in each field. */
typedef struct {
    const double *chi, *ions, *phi, *potentials;
} place;

INLINE place place_at(const electro *e, bool mixed, ptrdiff_t i, ptrdiff_t j, ptrdiff_t k)
{
    return (place){row_of(&e->chi, i, j) + k, row_of(&e->ions, i, j) + k,
                   mixed ? row_of(&e->phi, i, j) + k : NULL,
                   mixed ? row_of(&e->potentials, i, j) + k : NULL};
}

INLINE place beside(const electro *e, bool mixed, place at, int a, int side)
{
    return (place){at.chi + side * e->chi.step[a], at.ions + side * e->ions.step[a],
                   mixed ? at.phi + side * e->phi.step[a] : NULL,
                   mixed ? at.potentials + side * e->potentials.step[a] : NULL};
}

INLINE vec slope(const double *at, const lb_array *array, int a)
{
    return 0.5 * (load(at + array->step[a]) - load(at - array->step[a]));
}

INLINE vec weighted(const electro *e, const double *ions, const double weight[ELECTRO_SPECIES])
{
    return weight[0] * load(ions) + weight[1] * load(ions + e->ions.component);
}

/* Fills in E, and returns its square. */
INLINE vec field_at(const electro *e, place at, vec field[3])
{
    const double volt = e->temperature / e->charge_unit;
    UNROLLED (int a = X; a <= Z; a++) field[a] = volt * (e->applied[a] - slope(at.chi, &e->chi, a));
    return field[X] * field[X] + field[Y] * field[Y] + field[Z] * field[Z];
}

/* The derivative in phi of the free energy of the ions and the field. */
INLINE vec electric_mu(const electro *e, place at, vec square)
{
    return weighted(e, at.ions, e->solvation_energy) + 0.5 * e->contrast * e->permittivity * square;
}

INLINE vec whole_mu(const electro *e, place at)
{
    vec field[3];
    return load(at.potentials) + electric_mu(e, at, field_at(e, at, field));
}

/* Each face's weight is its epsilon over the site's. */
INLINE vec polarisation(const electro *e, int terms, bool centred, const double *phi,
                        const double *chi, const lb_array *array, vec over_epsilon)
{
    const vec here = load(phi), scale = -0.5 * e->contrast * over_epsilon;
    vec sum = NOTHING;
    UNROLLED (int a = X; a <= Z; a++) {
        vec upper = load(phi + e->phi.step[a]) - here, lower = load(phi - e->phi.step[a]) - here;
        if (centred) lower = -(upper = 0.5 * (upper - lower));
        vec above = splat(0.0), below = splat(0.0);
        if (terms & ELECTRO_OPERATOR) {
            above = load(chi + array->step[a]) - load(chi);
            below = load(chi - array->step[a]) - load(chi);
        }
        const double applied = terms & ELECTRO_SOURCES ? e->applied[a] : 0.0;
        sum += above + below + scale * (upper * (above - applied) + lower * (below + applied));
    }
    return sum;
}

static void gauss(const electro e, int terms, bool centred, const lb_array chi, const lb_array out,
                  const lb_box *box)
{
    const double coupling = e.charge_unit * e.charge_unit / (e.temperature * e.permittivity);
    const double source = terms & ELECTRO_SOURCES ? coupling : 0.0;
    const double weight[] = {source * e.valency[0], source * e.valency[1]};
    FOR_EACH_ROW (box, i, j) {
        const double *ions = row_of(&e.ions, i, j), *phi = row_of(&e.phi, i, j);
        double *result = row_of(&out, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            vec sum = source ? weighted(&e, ions + k, weight) : splat(0.0);
            if (terms != ELECTRO_SOURCES || e.contrast) {
                const vec over_epsilon = 1.0 / (1.0 - e.contrast * load(phi + k));
                sum = sum * over_epsilon + polarisation(&e, terms, centred, phi + k,
                                                        row_of(&chi, i, j) + k, &chi, over_epsilon);
            }
            store(result + k, -sum);
        }
    }
}

VECTORISED void electro_gauss(const electro *e, int terms, int centred, const lb_array *chi,
                              const lb_array *out, const lb_box *box)
{
    IN_THREADS (box, part) gauss(*e, terms, centred, *chi, *out, &part);
}

INLINE void body_force(const electro e, bool mixed, const lb_array out, const lb_box *box,
                       lb_sum net[3])
{
    const ptrdiff_t end = box->hi[2];
    lb_sum mine[3] = {0};
    FOR_EACH_ROW (box, i, j) {
        vec sum[3] = {0};
        for (ptrdiff_t k = box->lo[2]; k < end; k += LANES) {
            const place at = place_at(&e, mixed, i, j, k);
            const vec charge = e.charge_unit * weighted(&e, at.ions, e.valency);
            const mask inside = greater(splat(end), counting_from(k));
            vec force[3];
            field_at(&e, at, force);
            UNROLLED (int a = X; a <= Z; a++) {
                force[a] *= charge;
                if (mixed) {
                    const vec rise = whole_mu(&e, beside(&e, true, at, a, 1)) -
                                     whole_mu(&e, beside(&e, true, at, a, -1));
                    force[a] -= 0.5 * load(at.phi) * rise +
                                weighted(&e, at.ions, e.solvation_energy) * slope(at.phi, &e.phi, a);
                }
                sum[a] += only(inside, force[a]);
                store(row_of(&out, i, j) + k + a * out.component, force[a]);
            }
        }
        UNROLLED (int a = X; a <= Z; a++) add_exactly(mine + a, total(sum[a]));
    }
    for (int a = X; a <= Z; a++) merge(net + a, mine + a);
}

VECTORISED void electro_body_force(const electro *e, const lb_array *force, const lb_box *box,
                                   lb_sum *net)
{
    IN_THREADS (box, part) {
        if (e->phi.at)
            body_force(*e, true, *force, &part, net);
        else
            body_force(*e, false, *force, &part, net);
    }
}

/* Column b of P = -epsilon (E E - E^2 I / 2), and in a mixture of P_phi + phi mu' I as well. */
INLINE void stress_column(const electro *e, bool mixed, place at, int b, vec column[3])
{
    vec field[3], epsilon = splat(e->permittivity);
    const vec square = field_at(e, at, field);
    if (mixed) epsilon *= 1.0 - e->contrast * load(at.phi);
    UNROLLED (int a = X; a <= Z; a++) {
        column[a] = -epsilon * plus(field[a] * field[b], -(a == b), 0.5 * square);
        if (mixed) column[a] += load(at.potentials + (1 + ENTRY[a][b]) * e->potentials.component);
    }
    if (mixed) column[b] += load(at.phi) * electric_mu(e, at, square);
}

INLINE void divergence(const electro e, bool mixed, const lb_array out, const lb_box *box)
{
    FOR_EACH_ROW (box, i, j)
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const place at = place_at(&e, mixed, i, j, k);
            vec force[3] = {NOTHING, NOTHING, NOTHING}, above[3], below[3];
            UNROLLED (int b = X; b <= Z; b++) {
                stress_column(&e, mixed, beside(&e, mixed, at, b, 1), b, above);
                stress_column(&e, mixed, beside(&e, mixed, at, b, -1), b, below);
                UNROLLED (int a = X; a <= Z; a++) force[a] += below[a] - above[a];
            }
            UNROLLED (int a = X; a <= Z; a++)
                store(row_of(&out, i, j) + k + a * out.component, 0.5 * force[a]);
        }
}

VECTORISED void electro_stress_force(const electro *e, const lb_array *force, const lb_box *box)
{
    IN_THREADS (box, part) {
        if (e->phi.at)
            divergence(*e, true, *force, &part);
        else
            divergence(*e, false, *force, &part);
    }
}

static void add_to_mu(const electro e, const lb_box *box)
{
    FOR_EACH_ROW (box, i, j)
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES)
            store(row_of(&e.potentials, i, j) + k, whole_mu(&e, place_at(&e, true, i, j, k)));
}

VECTORISED void electro_add_to_mu(const electro *e, const lb_box *box)
{
    IN_THREADS (box, part) add_to_mu(*e, &part);
}
