/* The chemical potential, the stress and the energy of a smectic. */
#include "api.h"
#include "apps/ludwig_lb/models/csrc/potentials.h"

static void find_curvature(smectic s, lb_array phi, const lb_box *box)
{
    FOR_EACH_VECTOR (box, at)
        store(entry_at(&s.laplacian, at, 0),
              derivatives_at(s.stencil, entry_at(&phi, at, 0), &phi).laplacian);
}

VECTORISED void smectic_curvature(const smectic *s, const lb_array *phi, const lb_box *box)
{
    IN_THREADS (box, part) find_curvature(*s, *phi, &part);
}

/* With L = lap phi and g = grad L:
 *     f = A phi^2 / 2 + B phi^4 / 4 + K |grad phi|^2 / 2 + C L^2 / 2
 *     mu = A phi + B phi^3 - K L + C lap L
 *     P = p I + K grad phi grad phi - C (grad phi g + g grad phi)
 *     p = phi mu - f + C (L^2 + grad phi.g) */
static void find_potentials(smectic s, lb_potentials job, const lb_box *box)
{
    FOR_EACH_VECTOR (box, at) {
        const derivatives d = derivatives_for(&job, 0, s.stencil, &(lb_array){0}, 0.0, at);
        const vec phi = d.value, square = phi * phi, steepness = dot(d.grad, d.grad);
        const vec bulk = square * (0.5 * s.a + 0.25 * s.b * square);
        const vec bending = 0.5 * s.c * d.laplacian * d.laplacian;
        if (job.energy.at)
            store(entry_at(&job.energy, at, 0), bulk + 0.5 * s.kappa * steepness + bending);
        if (!job.mu.at && !job.stress.at) continue;

        const derivatives dd = derivatives_at(s.stencil, entry_at(&s.laplacian, at, 0), &s.laplacian);
        const vec mu = phi * (s.a + s.b * square) - s.kappa * d.laplacian + s.c * dd.laplacian;
        if (job.mu.at) store(entry_at(&job.mu, at, 0), mu);
        if (!job.stress.at) continue;
        const vec pressure =
            phi * mu - bulk + s.tension * steepness + bending + s.c * dot(d.grad, dd.grad);
        UNROLLED (int e = 0; e < TENSOR; e++) {
            const int a = ROW[e], b = COLUMN[e];
            const vec stress = s.kappa * d.grad[a] * d.grad[b] -
                               s.c * (d.grad[a] * dd.grad[b] + d.grad[b] * dd.grad[a]);
            store(entry_at(&job.stress, at, e), plus(stress, a == b, pressure));
        }
    }
}

VECTORISED void smectic_potentials(const smectic *s, const lb_potentials *job, const lb_box *box)
{
    IN_THREADS (box, part) find_potentials(*s, *job, &part);
}
