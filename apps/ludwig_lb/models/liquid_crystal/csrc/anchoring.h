/* The sites beside a solid, which are taken one at a time. */
#ifndef LUDWIG_LB_ANCHORING_H
#define LUDWIG_LB_ANCHORING_H
#include "api.h"
#include "apps/ludwig_lb/models/csrc/matrices.h"

enum { XX, XY, XZ, YY, YZ, FIVE };
static const int FIRST[FIVE] = {X, X, X, Y, Y}, SECOND[FIVE] = {X, Y, Z, Y, Z};

#define ENTRIES(e) UNROLLED (int e = 0; e < FIVE; e++)

/* A site of the block, by x, y and z. */
typedef struct {
    ptrdiff_t at[3];
} place;

INLINE place place_of(const lb_array *array, ptrdiff_t i, ptrdiff_t j, ptrdiff_t k)
{
    return array->step[Z] ? (place){{i, j, k}} : (place){{j, k, 0}};
}

INLINE ptrdiff_t offset_at(const lb_array *array, place site)
{
    return site.at[X] * array->step[X] + site.at[Y] * array->step[Y] + site.at[Z] * array->step[Z];
}

/* The bit of the link word for the neighbour on the upper (`side` 1) or lower (-1) side. */
INLINE uint32_t face_bit(int axis, int side)
{
    return 1u << (side > 0 ? ALONG[axis] : opposite(ALONG[axis]));
}

INLINE uint32_t face_bits(void)
{
    uint32_t faces = 0;
    AXES (a) faces |= face_bit(a, 1) | face_bit(a, -1);
    return faces;
}

/* The copy that covers a site, or NULL. */
INLINE const colloid *particle_at(const lc_surfaces *s, place site)
{
    const int32_t owner = s->owner.at ? ((int32_t *)s->owner.at)[offset_at(&s->owner, site)] : 0;
    return owner > 0 ? s->copies + owner - 1 : NULL;
}

INLINE place beside(place site, int axis, int side)
{
    site.at[axis] += side;
    return site;
}

/* From the centre of a copy to a site. Every copy gets the same bits. */
INLINE void arm_to(const lc_surfaces *s, const colloid *p, place site, double d[3])
{
    AXES (a) d[a] = (site.at[a] + s->origin[a] + 1 - p->shift[a]) - p->r[a];
}

/* The gradient and the Laplacian of Q at a fluid site whose link word has solid faces. */
HIDDEN void anchored_derivatives(const lc_surfaces *, const lb_array *q, place, uint32_t links,
                                 double gradient[3][FIVE], double laplacian[FIVE]);

#endif
