/* The chemical potentials, the stress and the energy of a fluid with a surfactant. */
#include "api.h"
#include "apps/ludwig_lb/models/csrc/potentials.h"

/* ln x to within a few units in the last place, and NaN unless x > 0. With x = 2^n m and m near 1,
 * it is n ln 2 + 2 artanh((m - 1) / (m + 1)). */
INLINE vec logarithm(vec x)
{
    const bits one = (bits)splat(1.0), least_m = (bits)splat(sqrt(0.5)), integer = (bits)splat(0x1p52);
    const bits exponent = ((bits)x + (one - least_m)) >> 52;
    const vec n = (vec)(exponent | integer) - (0x1p52 + 1023);
    const vec m = (vec)((bits)x - (exponent << 52) + one);
    const vec s = (m - 1.0) / (m + 1.0);
    vec series = splat(0.0);
    UNROLLED (int term = 21; term > 0; term -= 2) series = 2.0 / term + series * (s * s);
    return choose(greater(x, splat(0.0)), n * log(2.0) + s * series, splat(NAN));
}

/* With G = |grad phi|^2 and K' = K - epsilon psi - beta psi^2:
 *     f = A phi^2 / 2 + B phi^4 / 4 + K' G / 2 + theta [psi ln psi + (1 - psi) ln(1 - psi)]
 *         + W psi phi^2 / 2
 *     P = (phi mu_phi + psi mu_psi - f) I + K' grad phi grad phi */
static void find_potentials(surfactant s, lb_potentials job, const lb_box *box)
{
    FOR_EACH_VECTOR (box, at) {
        const derivatives d = derivatives_for(&job, 0, s.stencil, &s.links, 0.0, at);
        const derivatives e = derivatives_for(&job, 1, s.stencil, &s.links, 0.0, at);
        const vec phi = d.value, psi = e.value, square = phi * phi, steepness = dot(d.grad, d.grad);
        const vec kappa = s.kappa - psi * (s.epsilon + s.beta * psi);
        const vec softening = s.epsilon + 2.0 * s.beta * psi;
        const vec taken = s.theta * logarithm(psi), vacant = s.theta * logarithm(1.0 - psi);
        const vec bulk = square * (0.5 * s.a + 0.25 * s.b * square);
        const vec mu = phi * (s.a + s.b * square + s.w * psi) - kappa * d.laplacian +
                       softening * dot(d.grad, e.grad);
        if (job.energy.at)
            store(entry_at(&job.energy, at, 0), bulk + 0.5 * (kappa * steepness + s.w * psi * square) +
                                                    psi * taken + (1.0 - psi) * vacant);
        if (job.mu.at) {
            store(entry_at(&job.mu, at, 0), mu);
            store(entry_at(&job.mu, at, 1),
                  taken - vacant + 0.5 * (s.w * square - softening * steepness));
        }
        if (!job.stress.at) continue;
        const vec pressure =
            phi * mu - bulk + (s.tension - 0.5 * s.beta * psi * psi) * steepness - vacant;
        UNROLLED (int n = 0; n < TENSOR; n++) {
            const vec stress = kappa * d.grad[ROW[n]] * d.grad[COLUMN[n]];
            store(entry_at(&job.stress, at, n), plus(stress, ROW[n] == COLUMN[n], pressure));
        }
    }
}

VECTORISED void surfactant_potentials(const surfactant *s, const lb_potentials *job,
                                      const lb_box *box)
{
    IN_THREADS (box, part) find_potentials(*s, *job, &part);
}
