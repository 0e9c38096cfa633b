/* Subgrid particles: point forces that the fluid carries along.
 *
 * One acts on the 4 x 4 x 4 sites around it, and takes the fluid's velocity from them, with the same
 * weights. Each periodic image is a copy of its own, so only owned sites are visited. */
#include "block.h"

enum { WIDTH = 2 * SUBGRID_REACH };

/* Peskin's four-point function. */
static double peskin(double d)
{
    d = fabs(d);
    if (d <= 1.0) return 0.125 * (3.0 - 2.0 * d + sqrt(1.0 + 4.0 * d - 4.0 * d * d));
    return 0.125 * (5.0 - 2.0 * d - sqrt(fmax(0.0, 12.0 * d - 7.0 - 4.0 * d * d)));
}

/* The owned sites that a particle reaches, and its weights along each axis from `first` on. */
typedef struct {
    span sites;
    int first[3];
    double weights[3][WIDTH];
} cloud;

static cloud cloud_of(const colloid_block *block, const colloid *p)
{
    cloud c;
    EACH_AXIS (a) {
        const double below = floor(p->r[a]) + 1 - SUBGRID_REACH;
        const int first = c.first[a] = (int)below + p->shift[a] - block->origin[a] - 1;
        c.sites.lo[a] = first > 0 ? first : 0;
        c.sites.hi[a] = first + WIDTH < block->shape[a] ? first + WIDTH : block->shape[a];
        for (int n = 0; n < WIDTH; n++) c.weights[a][n] = peskin(below + n - p->r[a]);
    }
    return c;
}

static double weight_at(const cloud *c, const int site[3])
{
    double w = 1.0;
    EACH_AXIS (a) w *= c->weights[a][site[a] - c->first[a]];
    return w;
}

void colloid_spread(const colloid_block *block, const void *force, const colloid *copies,
                    const colloid_sums *totals, colloid_sums *sums, ptrdiff_t count)
{
    for (ptrdiff_t n = 0; n < count; n++) {
        if (!is_subgrid(copies + n)) continue;
        const cloud c = cloud_of(block, copies + n);
        EACH_SITE (site, c.sites) {
            const double w = weight_at(&c, site);
            const int32_t owner = *AT(int32_t, block->owner, site);
            double share[3], d[3];
            EACH_AXIS (a) share[a] = w * totals[n].external[a];
            if (owner) {
                from_centre(block, copies + owner - 1, copies[owner - 1].r, site, d);
                add_at(sums[owner - 1].external, d, share);
            } else {
                EACH_AXIS (a) AT(double, force, site)[a * component_of(force)] += share[a];
            }
        }
    }
}

void colloid_interpolate(const colloid_block *block, const colloid *copies, colloid_sums *sums,
                         ptrdiff_t count)
{
    for (ptrdiff_t n = 0; n < count; n++) {
        if (!is_subgrid(copies + n)) continue;
        const cloud c = cloud_of(block, copies + n);
        EACH_SITE (site, c.sites) {
            if (*AT(uint8_t, block->status, site) != FLUID) continue;
            const double w = weight_at(&c, site), *u = AT(double, block->u, site);
            EACH_AXIS (a) sums[n].push[a] += w * u[a * component_of(block->u)];
        }
    }
}

/* Uniform between -1 and 1, from the particle's own multiplicative generator. */
static double draw(int32_t *state)
{
    const int64_t modulus = INT32_MAX, multiplier = 1389796;
    *state = (int32_t)(*state * multiplier % modulus);
    return 2.0 * *state / modulus - 1.0;
}

/* Marsaglia's polar method, cut off at three standard deviations. */
static double gaussian(int32_t *state)
{
    for (;;) {
        const double one = draw(state), other = draw(state), square = one * one + other * other;
        if (!(0.0 < square && square < 1.0)) continue;
        const double scale = sqrt(-2.0 * log(square) / square);
        if (fabs(one * scale) < 3.0) return one * scale;
        if (fabs(other * scale) < 3.0) return other * scale;
    }
}

/* The lattice gives a point force the mobility of a sphere of radius al. The particle slips through
 * the fluid with the rest of the mobility of its own radius, and with the noise that goes with it. */
void colloid_drift(const colloid_world *world, colloid *p, const colloid_sums *sums)
{
    const double mobility = (1.0 / p->ah - 1.0 / p->al) / (6.0 * PI * world->viscosity);
    EACH_AXIS (a) {
        p->old_v[a] = p->v[a];
        p->v[a] = sums->push[a] + mobility * sums->external[a];
        if (world->temperature > 0.0)
            p->v[a] += sqrt(2.0 * world->temperature * mobility) * gaussian(&p->rng);
        p->dr[a] = p->v[a];
        p->drag[a] = -sums->external[a];
    }
}
