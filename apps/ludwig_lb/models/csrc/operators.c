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

static void transport(lb_flow flow, lb_array field, lb_array next, const lb_box *box)
{
    FOR_EACH_ROW (box, i, j) {
        const double *row = row_of(&field, i, j);
        const double *u = row_of(&flow.u, i, j), *mu = row_of(&flow.mu, i, j);
        const uint32_t *links = links_of(&flow.links, i, j);
        double *result = row_of(&next, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const lanes sites = lanes_at(links, k, box->hi[2]);
            vec loss = splat(0.0);
            if (u) {
                const speeds s = speeds_at(u + k, &flow.u);
                loss = outflow(flow.order, row + k, &field, &s, sites);
            }
            if (mu)
                UNROLLED (int a = X; a <= Z; a++) {
                    const double *at = mu + k;
                    const ptrdiff_t step = flow.mu.step[a];
                    loss -= flow.mobility * net_flux(a, load(at + step) - load(at),
                                                     load(at) - load(at - step), sites);
                }
            store_fluid(sites, result + k, load(row + k) - loss);
        }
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
