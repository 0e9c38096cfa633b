/* The two halves of the Ewald sum of point dipoles. docs/particles.md has the equations. */
#ifndef LUDWIG_LB_DIPOLES_API_H
#define LUDWIG_LB_DIPOLES_API_H
#include <stddef.h>
#include <stdint.h>

typedef struct {
    double r[3], s[3]; /* s has the whole strength */
} dipole;

/* What a dipole feels. Its torque is s x field, and its share of the energy -s . field / 2. */
typedef struct {
    double force[3], field[3];
} dipole_load;

/* One of a pair of opposite wave vectors, k = 2 pi mode / size. */
typedef struct {
    int32_t mode[3];
    double k[3], weight; /* of both: (8 pi / V) exp(-k^2 / 4 kappa^2) / k^2 */
} dipole_wave;

typedef struct {
    double size[3], kappa, cutoff;
    const dipole_wave *waves;
    ptrdiff_t wave_count;
    int32_t highest;  /* mode, along any axis */
    double *scratch;  /* 6 (2 highest + 1) doubles */
} dipole_box;

/* Add what each of `mine` feels from the nearest images of `all` that are within the cut-off. */
void dipoles_near(const dipole_box *, const dipole *mine, ptrdiff_t count, const dipole *all,
                  ptrdiff_t total, dipole_load *);

/* Add (s . k) exp(i k . r) of each of `mine` to the complex `structure` of each wave. */
void dipoles_structure(const dipole_box *, const dipole *mine, ptrdiff_t count, double *structure);

/* Add what each of `mine` feels from the structure of all dipoles, less its own field. */
void dipoles_far(const dipole_box *, const dipole *mine, ptrdiff_t count, const double *structure,
                 dipole_load *);

#endif
