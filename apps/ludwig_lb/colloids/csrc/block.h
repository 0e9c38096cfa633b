/* Finding one's way among the sites of a block. A site is three indices, from 0 for the owned. */
#ifndef LUDWIG_LB_COLLOID_BLOCK_H
#define LUDWIG_LB_COLLOID_BLOCK_H
#include <stdlib.h>

#include "../../csrc/sites.h"
#include "colloid.h"

/* A site's status. The last two exist only inside colloid_remap. */
enum { FLUID, WALL, PARTICLE, COVERING, UNCOVERING };

INLINE ptrdiff_t offset_of(const void *array, const int site[3])
{
    const ptrdiff_t *step = ((const lb_array *)array)->step;
    return site[X] * step[X] + site[Y] * step[Y] + site[Z] * step[Z];
}

#define AT(type, array, site) ((type *)((const lb_array *)(array))->at + offset_of(array, site))

INLINE ptrdiff_t component_of(const void *array) { return ((const lb_array *)array)->component; }

/* Whether a site is owned, or in the first `layers` of ghosts. */
INLINE bool within(const colloid_block *block, const int site[3], int layers)
{
    bool inside = true;
    EACH_AXIS (a) inside &= site[a] >= -layers && site[a] < block->shape[a] + layers;
    return inside;
}

INLINE void step_along(const int site[3], int p, int sign, int out[3])
{
    EACH_AXIS (a) out[a] = site[a] + sign * C[p][a];
}

/* From a copy's `centre` (its r or an anchor) to a site. Every copy gets the same bits. */
INLINE void from_centre(const colloid_block *block, const colloid *p, const double centre[3],
                        const int site[3], double d[3])
{
    EACH_AXIS (a) d[a] = (site[a] + block->origin[a] + 1 - p->shift[a]) - centre[a];
}

typedef struct {
    int lo[3], hi[3];
} span;

/* The sites, with `layers` of ghosts, that a copy at `centre` may cover. */
INLINE span span_of(const colloid_block *block, const colloid *p, const double centre[3], int layers)
{
    const double radius = p->a0 + 1e-9;
    span s;
    EACH_AXIS (a) {
        const double x = centre[a] + p->shift[a] - block->origin[a] - 1;
        const int lo = (int)ceil(x - radius), hi = (int)floor(x + radius) + 1;
        s.lo[a] = lo > -layers ? lo : -layers;
        s.hi[a] = hi < block->shape[a] + layers ? hi : block->shape[a] + layers;
    }
    return s;
}

#define EACH_SITE(site, s)                                                                         \
    for (int site[3] = {(s).lo[X]}; site[X] < (s).hi[X]; site[X]++)                                \
        for (site[Y] = (s).lo[Y]; site[Y] < (s).hi[Y]; site[Y]++)                                  \
            for (site[Z] = (s).lo[Z]; site[Z] < (s).hi[Z]; site[Z]++)

/* v + w x d */
INLINE void surface_velocity(const colloid *p, const double d[3], double u[3])
{
    cross(p->w, d, u);
    EACH_AXIS (a) u[a] += p->v[a];
}

/* c_p . v, with no arithmetic on the zeros of c_p once p is a constant. */
INLINE double along(int p, const double v[3])
{
    double sum = -0.0;
    UNROLLED (int a = X; a <= Z; a++)
        if (C[p][a]) sum += C[p][a] * v[a];
    return sum;
}

/* What the velocity u adds to population p at equilibrium. */
INLINE double moving_part(int p, const double u[3])
{
    const double speed = along(p, u);
    return weight(p) * (3.0 * speed + 4.5 * speed * speed - 1.5 * dot(u, u));
}

/* Add a vector applied at d from the centre, and its moment. */
INLINE void add_at(double total[MOTIONS], const double d[3], const double vector[3])
{
    double moment[3];
    cross(d, vector, moment);
    EACH_AXIS (a) {
        total[a] += vector[a];
        total[3 + a] += moment[a];
    }
}

/* A site that a copy covers, unless another has taken it since. */
typedef struct {
    int site[3], copy;
} painted_site;

/* Make room for `more` items. */
INLINE bool reserve(colloid_world *world, colloid_list *list, size_t size, ptrdiff_t more)
{
    if (list->count + more <= list->capacity) return true;
    const ptrdiff_t capacity = 2 * (list->count + more);
    void *items = realloc(list->items, capacity * size);
    if (!items) {
        report(world, COLLOID_NO_MEMORY, 0, 0);
        return false;
    }
    list->items = items;
    list->capacity = capacity;
    return true;
}

/* One more item, or NULL. */
INLINE void *append(colloid_world *world, colloid_list *list, size_t size)
{
    return reserve(world, list, size, 1) ? (char *)list->items + size * list->count++ : NULL;
}

#define EACH_ITEM(type, item, list)                                                                \
    for (type *item = (list).items; item && item < (type *)(list).items + (list).count; item++)

#endif
