/* Small things that all the colloids' kernels use. */
#ifndef LUDWIG_LB_COLLOID_H
#define LUDWIG_LB_COLLOID_H
#include <math.h>
#include <stdbool.h>

#include "api.h"

#define EACH_AXIS(a) for (int a = 0; a < 3; a++)
enum { MOTIONS = 6 }; /* three of translation, then three of rotation */
static const double PI = 3.14159265358979323846;
static const double EDGE = 0.5; /* where the box begins; its first site is at 1 */

static inline double dot(const double a[3], const double b[3])
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static inline void cross(const double a[3], const double b[3], double out[3])
{
    out[0] = a[1] * b[2] - a[2] * b[1];
    out[1] = a[2] * b[0] - a[0] * b[2];
    out[2] = a[0] * b[1] - a[1] * b[0];
}

/* The random force that goes with a friction: uniform, with the variance 2 kT friction. It is a
 * hash (SplitMix64) of the step, of two particles' indices and of a `kind`, so all ranks agree. */
static inline double agitation(const colloid_world *world, double friction, int one, int other, int kind)
{
    if (world->temperature == 0.0 || friction <= 0.0) return 0.0;
    const int64_t keys[] = {world->stream, world->step, one < other ? one : other,
                            one < other ? other : one, kind};
    uint64_t z = 0;
    for (int n = 0; n < 5; n++) {
        z += 0x9e3779b97f4a7c15 + (uint64_t)keys[n];
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        z ^= z >> 31;
    }
    return sqrt(24.0 * world->temperature * friction) * (0x1p-64 * (double)z - 0.5);
}

static inline bool is_subgrid(const colloid *p) { return p->bc == COLLOID_SUBGRID; }

static inline double mass_of(const colloid_world *world, const colloid *p)
{
    return 4.0 / 3.0 * PI * world->density * p->a0 * p->a0 * p->a0;
}

/* The gap between a sphere and the lower (side 0) or upper wall of an axis. */
static inline double wall_gap(const colloid_world *world, const colloid *p, int axis, int side)
{
    return (side ? EDGE + world->size[axis] - p->r[axis] : p->r[axis] - EDGE) - p->ah;
}

/* The run goes on, safely, until the ranks next compare notes. */
static inline void report(colloid_world *world, enum colloid_trouble trouble, int one, int other)
{
    if (world->trouble) return;
    world->trouble = trouble;
    world->culprits[0] = one;
    world->culprits[1] = other;
}

/* The drag normal to nearby walls that the lattice misses: 6 pi eta a^2 (1/h - 1/h_c). */
static inline double wall_drag(colloid_world *world, const colloid *p, int axis)
{
    double drag = 0.0;
    if (!world->walls[axis] || world->wall_cutoff <= 0.0) return drag;
    for (int side = 0; side < 2; side++) {
        const double h = wall_gap(world, p, axis, side) - world->wall_offset;
        if (h <= 0.0)
            report(world, COLLOID_IN_WALL, p->index, 0);
        else if (h < world->wall_cutoff)
            drag += 6.0 * PI * world->viscosity * p->ah * p->ah * (1.0 / h - 1.0 / world->wall_cutoff);
    }
    return drag;
}

/* What colloid_accelerate does to a subgrid particle. */
void colloid_drift(const colloid_world *, colloid *, const colloid_sums *);

#endif
