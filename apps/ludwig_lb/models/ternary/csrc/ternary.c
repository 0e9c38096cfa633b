/* The chemical potentials, the stress and the energy of three fluids. */
#include "api.h"
#include "apps/ludwig_lb/models/csrc/potentials.h"

/* The fraction (1 + sign phi - psi) / 2. */
INLINE derivatives fraction(const derivatives *phi, const derivatives *psi, double sign)
{
    derivatives c = {.value = 0.5 * (1.0 + sign * phi->value - psi->value),
                     .laplacian = 0.5 * (sign * phi->laplacian - psi->laplacian)};
    UNROLLED (int a = X; a <= Z; a++) c.grad[a] = 0.5 * (sign * phi->grad[a] - psi->grad[a]);
    return c;
}

/* Each fraction C adds, times its kappa:
 *     f = C^2 (1 - C)^2 / 2 + alpha^2 |grad C|^2 / 2
 *     mu = C (1 - C)(1 - 2C) - alpha^2 lap C
 *     P = (C mu - f) I + alpha^2 grad C grad C */
static void find_potentials(ternary t, lb_potentials job, const lb_box *box)
{
    const double alpha2 = t.alpha * t.alpha;
    FOR_EACH_VECTOR (box, at) {
        const derivatives phi = derivatives_for(&job, 0, t.stencil, &t.links, t.step[0], at);
        const derivatives psi = derivatives_for(&job, 1, t.stencil, &t.links, t.step[1], at);
        const derivatives c[3] = {fraction(&phi, &psi, 1.0), fraction(&phi, &psi, -1.0), psi};
        vec mu[3], energy = NOTHING, pressure = t.surplus * psi.value * psi.value;
        UNROLLED (int n = 0; n < 3; n++) {
            const vec mixed = c[n].value * (1.0 - c[n].value);
            mu[n] = t.kappa[n] * (mixed * (1.0 - 2.0 * c[n].value) - alpha2 * c[n].laplacian);
            energy += 0.5 * t.kappa[n] * (mixed * mixed + alpha2 * dot(c[n].grad, c[n].grad));
            pressure += c[n].value * mu[n];
        }
        if (job.energy.at) store(entry_at(&job.energy, at, 0), energy);
        if (job.mu.at) {
            store(entry_at(&job.mu, at, 0), 0.5 * (mu[0] - mu[1]));
            store(entry_at(&job.mu, at, 1), mu[2] - 0.5 * (mu[0] + mu[1]));
        }
        if (!job.stress.at) continue;
        UNROLLED (int e = 0; e < TENSOR; e++) {
            vec stress = ROW[e] == COLUMN[e] ? pressure - energy : NOTHING;
            UNROLLED (int n = 0; n < 3; n++)
                stress += t.kappa[n] * alpha2 * c[n].grad[ROW[e]] * c[n].grad[COLUMN[e]];
            store(entry_at(&job.stress, at, e), stress);
        }
    }
}

VECTORISED void ternary_potentials(const ternary *t, const lb_potentials *job, const lb_box *box)
{
    IN_THREADS (box, part) find_potentials(*t, *job, &part);
}
