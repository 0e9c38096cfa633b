/* Forces on the fluid, from a stress or a chemical potential. */
#ifndef LUDWIG_LB_STRESS_H
#define LUDWIG_LB_STRESS_H
#include "apps/ludwig_lb/csrc/links.h"
#include "apps/ludwig_lb/csrc/threads.h"

/* From a site to its six neighbours. In a ring of planes, those along x are not opposites. */
typedef struct {
    ptrdiff_t above[3], below[3];
} offsets;

INLINE offsets offsets_of(const lb_array *array)
{
    const ptrdiff_t *step = array->step;
    return (offsets){{step[X], step[Y], step[Z]}, {-step[X], -step[Y], -step[Z]}};
}

/* Half the difference across the site along a. A solid neighbour has the site's own value. */
INLINE vec centred(const double *at, const offsets *to, int a, lanes sites)
{
    vec above = load(at + to->above[a]), below = load(at + to->below[a]);
    if (sites.any) {
        above = choose(blocked(sites, ALONG[a]), load(at), above);
        below = choose(blocked(sites, opposite(ALONG[a])), load(at), below);
    }
    return 0.5 * (above - below);
}

/* force_a = -d_b P_ab, where P_ab is the component ENTRY[a][b] if it is `symmetric`, else 3a + b.
 * For each face to a solid along c, `solid` gains P.c. */
INLINE void stress_force(const double *at, ptrdiff_t component, bool symmetric, const offsets *to,
                         lanes sites, vec force[3], vec solid[3])
{
    UNROLLED (int a = X; a <= Z; a++) {
        force[a] = NOTHING;
        UNROLLED (int b = X; b <= Z; b++) {
            if (!symmetric) at = pinned((double *)at + (a || b ? component : 0));
            const double *entry = symmetric ? at + ENTRY[a][b] * component : at;
            force[a] -= centred(entry, to, b, sites);
            if (sites.any)
                solid[a] += only(blocked(sites, ALONG[b]), load(entry)) -
                            only(blocked(sites, opposite(ALONG[b])), load(entry));
        }
    }
}

/* Add what a row has given the solids to a thread's own tally. */
INLINE void credit_row(lb_tally *mine, const vec solid[3])
{
    UNROLLED (int a = X; a <= Z; a++) add_exactly(&mine->solid[a], total(solid[a]));
}

#endif
