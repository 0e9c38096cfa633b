/* The sites of charged colloids, and their faces to the fluid. The link words lead to both. */
#include "api.h"
#include "apps/ludwig_lb/csrc/sites.h"

enum { SPECIES = ELECTRO_SPECIES };

/* Each site (i, j, k) that is solid or next to a solid. Its link word is words[k]. */
#define NEAR_SOLIDS(e, box)                                                                        \
    FOR_EACH_ROW (box, i, j)                                                                       \
        for (const uint32_t *words = links_of(&(e)->links, i, j); words; words = NULL)             \
            for (ptrdiff_t k = (box)->lo[2], end = (box)->hi[2]; k < end; k++)                     \
                if (words[k])

/* The copy on the neighbour p of a site, or -1. */
INLINE int copy_at(const lb_array *owner, ptrdiff_t i, ptrdiff_t j, ptrdiff_t k, int p)
{
    return ((const int32_t *)owner->at)[row_start(owner, i, j) + k + towards(owner, p)] - 1;
}

INLINE int face(int n) { return n < 3 ? ALONG[n] : opposite(ALONG[n - 3]); }

void electro_count(const electro *e, const lb_array *owner, const lb_box *box, double *counts)
{
    NEAR_SOLIDS (e, box) {
        const int inside = copy_at(owner, i, j, k, 0);
        if (inside >= 0) counts[2 * inside] += 1.0;
        if (words[k] == SOLID) continue;
        UNROLLED (int n = 0; n < 6; n++) {
            const int copy = copy_at(owner, i, j, k, face(n));
            if (copy >= 0) counts[2 * copy + 1] += 1.0;
        }
    }
}

void electro_share(const electro *e, const lb_array *owner, const lb_box *box, const double *shares,
                   double *placed)
{
    NEAR_SOLIDS (e, box) {
        if (words[k] == SOLID) continue;
        UNROLLED (int n = 0; n < 6; n++) {
            const int copy = copy_at(owner, i, j, k, face(n));
            for (int s = 0; copy >= 0 && s < SPECIES; s++) {
                double *density = row_of(&e->ions, i, j) + k + s * e->ions.component;
                const double share = shares[SPECIES * copy + s];
                if (*density + share < 0.0) continue;
                *density += share;
                placed[SPECIES * copy + s] += share;
            }
        }
    }
}

void electro_fill(const electro *e, const lb_array *owner, const lb_box *box, const double *densities)
{
    NEAR_SOLIDS (e, box) {
        const int copy = copy_at(owner, i, j, k, 0);
        for (int s = 0; copy >= 0 && s < SPECIES; s++)
            row_of(&e->ions, i, j)[k + s * e->ions.component] = densities[SPECIES * copy + s];
    }
}

void electro_weigh(const electro *e, const lb_array *owner, const lb_box *box, const lb_array *force,
                   double *forces)
{
    NEAR_SOLIDS (e, box) {
        const int copy = copy_at(owner, i, j, k, 0);
        for (int a = X; copy >= 0 && a <= Z; a++)
            forces[3 * copy + a] += row_of(force, i, j)[k + a * force->component];
    }
}
