/* What Python sees of the lattice Boltzmann kernels. docs/ludwig-performance.md has the method. */
#ifndef LUDWIG_LB_API_H
#define LUDWIG_LB_API_H
#include <stddef.h>
#include <stdint.h>

/* The most sites in a vector. Rows must be padded to whole vectors, which may be touched. */
enum { LB_WIDEST = 8, LB_WIDEST_SINGLE = 16 };

/* Kernels run over rows of sites that are contiguous in memory. Rows lie along z, or along y in a
 * lattice that is one site deep. */
typedef struct {
    void *at;            /* the block's first site; NULL for an array that is absent */
    ptrdiff_t row[2];    /* elements from row to row, in the two outer loops */
    ptrdiff_t step[3];   /* elements to the next site in x, y and z */
    ptrdiff_t component; /* elements from one component to the next */
} lb_array;

/* Half-open ranges of the two outer loops and of the row. */
typedef struct {
    ptrdiff_t lo[3], hi[3];
    int threads; /* that may share it */
} lb_box;

/* For solids that never move: what a sweep must visit in each row of the block. A row's `entries` are
 * the number of sites at its start that are whole vectors of fluid; two numbers for each later vector
 * with any fluid in it, its first site and a bit for each solid lane; and 32 k + p for each population
 * p that bounces back to the site k. */
typedef struct {
    const int64_t *starts; /* of the entries and of the links, row after row, and their end; NULL if absent */
    const uint32_t *entries;
    ptrdiff_t rows; /* in a plane */
} lb_pores;

/* One set of 19 populations, streamed in place. */
typedef struct {
    lb_array f;
    lb_array links; /* a uint32 a site, made by lb_mark_links; absent if nothing is solid */
    lb_pores pores;
    double rest;    /* not 0: `f` holds floats, the departures from rest at this density */
    int odd;        /* whether the next sweep is the one that reaches into the neighbours */
    ptrdiff_t wrap; /* the length of the rows if each is joined end to end, else 0 */
} lb_lattice;

/* Populations of the fluid sites alone, which are numbered in C order and taken a tile at a time. */
enum { LB_TILE = 128 };
typedef struct {
    void *at; /* population 0 of site 0 */
    ptrdiff_t component, tiles;
    const uint32_t *slots; /* [tile][p][site]: where an odd sweep reads p, as an offset from `at` */
    const uint32_t *links; /* a word a site, as for an lb_lattice */
    const uint8_t *early;  /* for each tile, whether LB_EARLY takes it */
    ptrdiff_t reach;       /* the most tiles from any site to a neighbour that is not early */
    double rest;           /* as for an lb_lattice */
    int threads;
} lb_packed;

/* A step is an even or an odd pass. Two steps may also be an early pass and a late one. */
enum lb_pass { LB_EVEN, LB_ODD, LB_EARLY, LB_LATE_AND_ODD };

enum lb_scheme { LB_M10, LB_BGK, LB_TRT };

typedef struct {
    enum lb_scheme scheme;
    double tau_shear, tau_bulk; /* 3 viscosity / rho0 */
    int ludwig_defect;          /* whether to repeat Ludwig's wrong matrix entry and odd rate */
    double force[3];
    double mobility;       /* for lb_collide_order */
    double log_viscosity;  /* not 0: both viscosities are multiplied by exp(this * phi) */
    double thermal_energy; /* rho0 kT, if there are `generators` */
    int ghost_noise;       /* whether the ghost modes fluctuate, and not just the stress */
    /* Fields, each of which may be absent. */
    lb_array generators;   /* four uint32 a site: see noise.h */
    lb_array local_force;  /* added to `force` */
    lb_array stress;       /* xx, yy, zz, xy, xz, yz: joins the equilibrium */
    lb_array phi, mu;      /* a scalar, and for lb_collide_order its chemical potential */
    lb_array rho, u;       /* written by lb_collide; u is read by lb_collide_order */
} lb_fluid;

/* A sum that does not depend on the order of its terms. Its value is that of all its parts. */
enum { LB_SUM_PARTS = 4 };
typedef struct {
    double part[LB_SUM_PARTS];
} lb_sum;

/* What a kernel adds up on its way. */
typedef struct {
    lb_sum solid[3]; /* momentum given to whatever blocks the links */
    double probe;    /* not finite as soon as any fluid site is not */
} lb_tally;

/* Where population p of the site (i, j, k), in loop order, is now, in a lattice of doubles. */
double *lb_population(const lb_lattice *, int p, ptrdiff_t i, ptrdiff_t j, ptrdiff_t k);

/* Copy a box to or from records of 19 populations, `pitch` elements apart. */
void lb_read(const lb_lattice *, const lb_box *, double *records, ptrdiff_t pitch);
void lb_write(const lb_lattice *, const lb_box *, const double *records, ptrdiff_t pitch);

/* From a byte a site that is 0 for fluid, make a word a site. That of a solid site is 1. Bit p of
 * a fluid site's is set if its neighbour p is solid, for p below `neighbours`: 19, or 27 with the
 * corners. */
void lb_mark_links(const lb_array *status, const lb_array *links, const lb_box *, int neighbours);

/* Links of one direction along which something other than plain bounce-back returns. */
typedef struct {
    ptrdiff_t count;
    void *const *slot;           /* where each link's bounced population is */
    double *collided;            /* receives what each slot held before */
    const double *const *source; /* NULL, or another value for each link */
    double keep, take, add;      /* slot = keep * slot + take * source + add */
    double rest;                 /* the direction's weight w */
    double base;                 /* not 0: the slots are floats, which hold the excess over this */
    double sent, taken;          /* results: the sums of slot - w, before, and of source - w */
} lb_rule;

void lb_apply_rule(lb_rule *);

/* Swap slot and collided for the links from `first` to before `end`: undo or redo the rule. */
void lb_swap_rule(const lb_rule *, ptrdiff_t first, ptrdiff_t end);

/* The vectorised kernels, for one instruction set. */
typedef struct {
    /* Make the `lb_pores` of the whole block, or without `entries` only their `starts`. Returns the
     * number of entries. */
    ptrdiff_t (*index)(const lb_lattice *, const lb_box *, int64_t *starts, uint32_t *entries);

    /* Collide and stream the fluid, or the populations that carry phi. For an odd sweep the box
     * spans whole rows. */
    void (*collide)(const lb_lattice *, const lb_fluid *, const lb_box *, lb_tally *);
    void (*collide_order)(const lb_lattice *, const lb_fluid *, const lb_box *);

    /* An even sweep of the first box and an odd one of the second, in one pass over memory. The
     * first lies within the second, and the sites around it must have had their even sweep. */
    void (*collide_twice)(const lb_lattice *, const lb_fluid[2], const lb_box[2], lb_tally[2]);

    /* A pass of a fluid without fields. LB_LATE_AND_ODD takes two fluids and two tallies. */
    void (*collide_packed)(const lb_packed *, enum lb_pass, const lb_fluid *, lb_tally *);

    /* Write the sum of the populations to `rho`, and their first moment to `u` if it is present. */
    void (*moments)(const lb_lattice *, const lb_fluid *, const lb_box *);
} lb_kernels;

const lb_kernels *lb_kernels_in_use(void);

/* Those for populations in single precision, which take no field, and need `pores` with `links`. */
const lb_kernels *lb_single_kernels_in_use(void);

#endif
