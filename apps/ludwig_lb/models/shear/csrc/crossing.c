/* The populations that are about to cross a Lees-Edwards plane. */
#include "api.h"
#include "apps/ludwig_lb/csrc/threads.h"

/* The velocities with c_x = 1 come first. */
INLINE int crossing(int side, int n) { return side > 0 ? 1 + n : opposite(1 + n); }

/* A sweep leaves each population where it read the opposite one. */
INLINE double *collided(const lb_lattice *lattice, int p, double *row, uint32_t links, ptrdiff_t k)
{
    return slot_for(lattice, opposite(p), row, links, k);
}

/* To a frame in which all velocities gain D = (0, d, 0):
 *     f += w [3 rho c.D + 4.5 (cc - I/3):(jD + Dj + rho DD)] */
INLINE void leave(lb_lattice lattice, shear_layer layer, int side, double d)
{
    const ptrdiff_t next = layer.moments.component;
    FOR_EACH_ROW (&layer.box, i, j) {
        const uint32_t *links = links_of(&lattice.links, i, j);
        const double *moments = row_of(&layer.moments, i, j);
        double *row = row_of(&lattice.f, i, j), *out = row_of(&layer.crossing, i, j);
        for (ptrdiff_t k = layer.box.lo[2]; k < layer.box.hi[2]; k++) {
            const double rho = moments[k], *reversed = moments + k + next;
            const double flux[3] = {-reversed[0], -reversed[next], -reversed[2 * next]};
            UNROLLED (int n = 0; n < SHEAR_CROSSING; n++) {
                const int p = crossing(side, n), *c = C[p];
                double gain = -3.0 * flux[Y] - 1.5 * rho * d;
                if (c[Y])
                    gain += 3.0 * rho * c[Y] + 4.5 * rho * d + 9.0 * (c[Y] * c[X] * flux[X] + flux[Y]);
                out[k + n * layer.crossing.component] =
                    *collided(&lattice, p, row, links ? links[k] : 0, k) + weight(p) * d * gain;
            }
        }
    }
}

void shear_leave(const lb_lattice *lattice, const shear_layer *layer, double speed)
{
    if (layer->side > 0)
        leave(*lattice, *layer, 1, -speed);
    else
        leave(*lattice, *layer, -1, speed);
}

INLINE void enter(lb_lattice lattice, shear_layer layer, int side, lb_tally *tally)
{
    FOR_EACH_ROW (&layer.box, i, j) {
        const uint32_t *links = links_of(&lattice.links, i, j);
        const double *in = row_of(&layer.crossing, i, j);
        double *row = row_of(&lattice.f, i, j);
        for (ptrdiff_t k = layer.box.lo[2]; k < layer.box.hi[2]; k++) {
            const uint32_t blocked = links ? links[k] : 0;
            UNROLLED (int n = 0; n < SHEAR_CROSSING; n++) {
                const int p = crossing(side, n);
                const double value = in[k + n * layer.crossing.component];
                double *slot = collided(&lattice, p, row, blocked, k);
                if (blocked >> p & 1)
                    for (int a = X; a <= Z; a++)
                        add_exactly(&tally->solid[a], 2.0 * C[p][a] * (value - *slot));
                *slot = value;
            }
        }
    }
}

void shear_enter(const lb_lattice *lattice, const shear_layer *layer, lb_tally *tally)
{
    if (layer->side > 0)
        enter(*lattice, *layer, 1, tally);
    else
        enter(*lattice, *layer, -1, tally);
}
