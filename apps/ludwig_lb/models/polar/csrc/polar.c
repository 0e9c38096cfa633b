/* The polar fluid: its molecular field h = -a p - b p^2 p + k lap p, its stress, and its motion. */
#include "api.h"
#include "apps/ludwig_lb/csrc/threads.h"
#include "apps/ludwig_lb/models/csrc/advection.h"
#include "apps/ludwig_lb/models/csrc/stencils.h"
#include "apps/ludwig_lb/models/csrc/matrices.h"

typedef struct {
    vec p[3], h[3];
    vec gradient[3][3]; /* the derivative's axis comes first */
} polarisation;

static __attribute__((noinline)) void look(const polar_fluid *fluid, const double *at,
                                           const lb_array *field, polarisation *s)
{
    for (int c = X; c <= Z; c++) {
        const derivatives d = derivatives_at(fluid->stencil, at + c * field->component, field);
        s->p[c] = d.value;
        s->h[c] = fluid->k * d.laplacian;
        AXES (a) s->gradient[a][c] = d.grad[a];
    }
    const vec restoring = fluid->a + fluid->b * inner(s->p, s->p);
    AXES (c) s->h[c] -= restoring * s->p[c];
}

/* P = (hp - ph) / 2 + lambda <ph> + k grad p.grad p + zeta <pp>, where <M> is the symmetric
 * traceless part of M. */
static void find_stress(polar_fluid fluid, lb_array field, lb_array out, const lb_box *box)
{
    FOR_EACH_ROW (box, i, j)
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            polarisation s;
            look(&fluid, row_of(&field, i, j) + k, &field, &s);
            const vec trace = fluid.alignment * inner(s.p, s.h) + fluid.zeta * inner(s.p, s.p);
            AXES (a) AXES (b) {
                const vec ph = s.p[a] * s.h[b], hp = s.h[a] * s.p[b];
                const vec entry = 0.5 * ((hp - ph) + fluid.alignment * (ph + hp)) +
                                  fluid.k * inner(s.gradient[a], s.gradient[b]) +
                                  fluid.zeta * (s.p[a] * s.p[b]);
                store(row_of(&out, i, j) + k + (3 * a + b) * out.component,
                      plus(entry, -(a == b), (1.0 / 3) * trace));
            }
        }
}

VECTORISED void polar_stress(const polar_fluid *fluid, const lb_array *p, const lb_array *stress,
                             const lb_box *box)
{
    IN_THREADS (box, part) find_stress(*fluid, *p, *stress, &part);
}

/* p gains Gamma h + (lambda <W> + (W - W^T) / 2).p, less its outflow. Both that and the gradient W
 * are of u + swim p. As in Ludwig, each component is turned by the new values of those before it. */
static void advance(polar_fluid fluid, lb_array field, lb_array next, const lb_box *box,
                    lb_tally *tally)
{
    vec probe = splat(0.0);
    FOR_EACH_ROW (box, i, j) {
        const double *row = row_of(&field, i, j), *u = row_of(&fluid.u, i, j);
        const uint32_t *links = links_of(&fluid.links, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const lanes sites = lanes_at(links, k, box->hi[2]);
            polarisation s;
            look(&fluid, row + k, &field, &s);
            matrix w = gradient_of(u + k, &fluid.u);
            speeds flow = speeds_at(u + k, &fluid.u);
            const matrix own_w = gradient_of(row + k, &field);
            const speeds own = speeds_at(row + k, &field);
            AXES (a) {
                flow.above[a] += fluid.swim * own.above[a];
                flow.below[a] += fluid.swim * own.below[a];
                AXES (b) w.m[a][b] += fluid.swim * own_w.m[a][b];
            }
            const matrix turning = turning_by(&w, fluid.alignment);
            for (int c = X; c <= Z; c++) {
                const vec lost = outflow(fluid.order, row + k + c * field.component, &field, &flow, sites);
                const vec change = fluid.mobility * s.h[c] + inner(turning.m[c], s.p) - lost;
                s.p[c] += change;
                store_fluid(sites, row_of(&next, i, j) + k + c * next.component, s.p[c]);
                probe += only(fluid_lanes(sites), change);
            }
        }
    }
    add_shared(&tally->probe, total(probe));
}

VECTORISED void polar_advance(const polar_fluid *fluid, const lb_array *p, const lb_array *next,
                              const lb_box *box, lb_tally *tally)
{
    IN_THREADS (box, part) advance(*fluid, *p, *next, &part, tally);
}

static void find_steepness(const polar_fluid *fluid, const lb_array *field, const lb_array *out,
                           const lb_box *box)
{
    FOR_EACH_ROW (box, i, j)
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            polarisation s;
            look(fluid, row_of(field, i, j) + k, field, &s);
            vec sum = NOTHING;
            AXES (a) sum += inner(s.gradient[a], s.gradient[a]);
            store(row_of(out, i, j) + k, sum);
        }
}

VECTORISED void polar_steepness(const polar_fluid *fluid, const lb_array *p, const lb_array *out,
                                const lb_box *box)
{
    IN_THREADS (box, part) find_steepness(fluid, p, out, &part);
}
