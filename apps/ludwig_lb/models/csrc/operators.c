/* The finite differences that all models share, each as a pass of its own. */
#include "advection.h"
#include "stencils.h"
#include "stress.h"

static void differentiate(enum lb_stencil stencil, lb_array field, lb_array out, const lb_box *box)
{
    FOR_EACH_ROW (box, i, j) {
        const double *row = row_of(&field, i, j);
        double *result = row_of(&out, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const derivatives d = derivatives_at(stencil, row + k, &field);
            UNROLLED (int a = X; a <= Z; a++) store(result + k + a * out.component, d.grad[a]);
            store(result + k + 3 * out.component, d.laplacian);
        }
    }
}

VECTORISED void lb_differentiate(enum lb_stencil stencil, const lb_array *field,
                                 const lb_array *out, const lb_box *box)
{
    IN_THREADS (box, part) differentiate(stencil, *field, *out, &part);
}

/* One row of the arrays that a flux is made from. */
typedef struct {
    const double *field, *u, *mu, *noise;
    const uint32_t *links;
} flow_rows;

INLINE flow_rows flow_rows_at(const lb_flow *flow, const lb_array *field, ptrdiff_t i, ptrdiff_t j)
{
    return (flow_rows){row_of(field, i, j), row_of(&flow->u, i, j), row_of(&flow->mu, i, j),
                       row_of(&flow->noise, i, j), links_of(&flow->links, i, j)};
}

INLINE vec face_mean(const double *row, const lb_array *vector, int a, ptrdiff_t k, int back)
{
    const double *at = row + k + a * vector->component - back * vector->step[a];
    return 0.5 * (load(at) + load(at + vector->step[a]));
}

/* Through the upper face on axis a of the site k, or of the one that lies `back` from it. Both
 * sites of a face get the same bits, so the field is conserved. */
INLINE vec flux(const lb_flow *flow, const lb_array *field, const flow_rows *r, ptrdiff_t k, int a,
                int back)
{
    vec sum = r->noise ? face_mean(r->noise, &flow->noise, a, k, back) : splat(0.0);
    if (r->u) {
        const vec speed = face_mean(r->u, &flow->u, a, k, back);
        const ptrdiff_t step = field->step[a];
        sum += speed * face_value(flow->order, r->field + k - back * step, step, speed);
    }
    if (!r->mu) return sum;
    const ptrdiff_t step = flow->mu.step[a];
    const double *mu = r->mu + k - back * step;
    const vec below = load(mu), above = load(mu + step);
    vec slope = above - below;
    if (flow->slope != LB_NARROW) {
        vec under = load(mu - step), over = load(mu + 2 * step);
        if (r->links && flow->slope == LB_WIDE) {
            const uint32_t *links = r->links + k - back * flow->links.step[a];
            under = choose(blocked(lanes_of(links), opposite(ALONG[a])), below, under);
            over = choose(blocked(lanes_of(links + flow->links.step[a]), ALONG[a]), above, over);
        }
        slope = 0.25 * (slope + (over - under));
    }
    return sum - flow->mobility * (slope + flow->grad_mu[a]);
}

static void transport(lb_flow flow, lb_array field, lb_array next, const lb_box *box)
{
    FOR_EACH_ROW (box, i, j) {
        const flow_rows r = flow_rows_at(&flow, &field, i, j);
        double *result = row_of(&next, i, j), *carry = row_of(&flow.carry, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const lanes sites = lanes_at(r.links, k, box->hi[2]);
            const vec value = load(r.field + k);
            vec gain = carry ? load(carry + k) : splat(0.0);
            UNROLLED (int a = X; a <= Z; a++)
                gain -= net_flux(a, flux(&flow, &field, &r, k, a, 0),
                                 flux(&flow, &field, &r, k, a, 1), sites);
            store_fluid(sites, result + k, value + gain);
            if (carry) store_fluid(sites, carry + k, gain - ((value + gain) - value));
        }
    }
}

VECTORISED void lb_flux_along_x(const lb_flow *flow, const lb_array *field, const lb_array *out,
                                const lb_box *box)
{
    FOR_EACH_ROW (box, i, j) {
        const flow_rows r = flow_rows_at(flow, field, i, j);
        double *result = row_of(out, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES)
            store(result + k, flux(flow, field, &r, k, X, 0));
    }
}

VECTORISED void lb_transport(const lb_flow *flow, const lb_array *field, const lb_array *next,
                             const lb_box *box)
{
    IN_THREADS (box, part) transport(*flow, *field, *next, &part);
}

INLINE void add_force(double *at, ptrdiff_t component, lanes sites, const vec force[3])
{
    UNROLLED (int a = X; a <= Z; a++, at += component) store_fluid(sites, at, load(at) + force[a]);
}

static void push_by_stress(lb_array stress, bool symmetric, lb_array blocking, lb_array out,
                           const lb_box *box, lb_tally *tally)
{
    const offsets to = offsets_of(&stress);
    lb_tally mine = {0};
    FOR_EACH_ROW (box, i, j) {
        const double *row = row_of(&stress, i, j);
        const uint32_t *links = links_of(&blocking, i, j);
        double *result = row_of(&out, i, j);
        vec solid[3] = {0}, force[3];
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const lanes sites = lanes_at(links, k, box->hi[2]);
            stress_force(row + k, stress.component, symmetric, &to, sites, force, solid);
            add_force(result + k, out.component, sites, force);
        }
        if (links) credit_row(&mine, solid);
    }
    merge_tally(tally, &mine);
}

VECTORISED void lb_stress_force(const lb_array *stress, int symmetric, const lb_array *links,
                                const lb_array *force, const lb_box *box, lb_tally *tally)
{
    IN_THREADS (box, part) push_by_stress(*stress, symmetric, *links, *force, &part, tally);
}

static void push_by_potential(lb_array field, lb_array potential, lb_array blocking, lb_array out,
                              const lb_box *box)
{
    const offsets to = offsets_of(&potential);
    FOR_EACH_ROW (box, i, j) {
        const double *row = row_of(&field, i, j), *mu = row_of(&potential, i, j);
        const uint32_t *links = links_of(&blocking, i, j);
        double *result = row_of(&out, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const lanes sites = lanes_at(links, k, box->hi[2]);
            vec force[3];
            UNROLLED (int a = X; a <= Z; a++)
                force[a] = -load(row + k) * centred(mu + k, &to, a, sites);
            add_force(result + k, out.component, sites, force);
        }
    }
}

VECTORISED void lb_potential_force(const lb_array *field, const lb_array *mu, const lb_array *links,
                                   const lb_array *force, const lb_box *box)
{
    IN_THREADS (box, part) push_by_potential(*field, *mu, *links, *force, &part);
}

/* As add_exactly does, for each lane. */
static void add_up(lb_array field, lb_array blocking, const lb_box *box, lb_sum *sum)
{
    vec parts[LB_SUM_PARTS] = {0};
    FOR_EACH_ROW (box, i, j) {
        const double *row = row_of(&field, i, j);
        const uint32_t *links = links_of(&blocking, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const lanes sites = lanes_at(links, k, box->hi[2]);
            vec term = sites.any ? only(fluid_lanes(sites), load(row + k)) : load(row + k);
            UNROLLED (int n = 0; n < LB_SUM_PARTS; n++) {
                const vec part = (term + ROUNDING[n]) - ROUNDING[n];
                parts[n] += part;
                term -= part;
            }
        }
    }
    for (int n = 0; n < LB_SUM_PARTS; n++) add_shared(&sum->part[n], total(parts[n]));
}

VECTORISED void lb_add_up(const lb_array *field, const lb_array *links, const lb_box *box,
                          lb_sum *sum)
{
    IN_THREADS (box, part) add_up(*field, *links, &part, sum);
}
