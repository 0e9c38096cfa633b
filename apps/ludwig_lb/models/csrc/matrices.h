/* Vectors and matrices in three dimensions, for the fluids that have an orientation. */
#ifndef LUDWIG_LB_MATRICES_H
#define LUDWIG_LB_MATRICES_H
#include "apps/ludwig_lb/csrc/links.h"

#define AXES(a) UNROLLED (int a = X; a <= Z; a++)

/* The compiler drops the entries that nothing uses. */
typedef struct {
    vec m[3][3];
} matrix;

INLINE vec inner(const vec a[3], const vec b[3]) { return a[X] * b[X] + a[Y] * b[Y] + a[Z] * b[Z]; }
INLINE vec trace(const matrix *a) { return a->m[X][X] + a->m[Y][Y] + a->m[Z][Z]; }

/* a b, for a symmetric b. */
INLINE matrix product(const matrix *a, const matrix *b)
{
    matrix c;
    AXES (i) AXES (j) c.m[i][j] = inner(a->m[i], b->m[j]);
    return c;
}

/* W_ab = d_b u_a, by centred differences. */
INLINE matrix gradient_of(const double *at, const lb_array *u)
{
    matrix w;
    AXES (a) {
        at = pinned((double *)at + (a ? u->component : 0));
        AXES (b) w.m[a][b] = 0.5 * (load(at + u->step[b]) - load(at - u->step[b]));
    }
    return w;
}

/* How a flow with the gradient W turns an orientation: its rotation (W - W^T) / 2, and `alignment`
 * times its traceless strain. */
INLINE matrix turning_by(const matrix *w, double alignment)
{
    const vec mean = (1.0 / 3) * trace(w);
    matrix a;
    AXES (i) AXES (j)
        a.m[i][j] = i == j ? alignment * (w->m[i][i] - mean)
                           : 0.5 * (alignment + 1.0) * w->m[i][j] + 0.5 * (alignment - 1.0) * w->m[j][i];
    return a;
}

#endif
