/* What Python sees of the liquid crystal's kernels. docs/liquid-crystals.md has the equations. */
#ifndef LUDWIG_LB_LIQUID_CRYSTAL_API_H
#define LUDWIG_LB_LIQUID_CRYSTAL_API_H
#include "apps/ludwig_lb/colloids/csrc/api.h"
#include "apps/ludwig_lb/models/csrc/api.h"

enum { LC_ENTRIES = 5 }; /* a symmetric traceless tensor is stored as xx, xy, xz, yy, yz */
enum { LC_UNKNOWNS = 18, LC_PATTERNS = 27 }; /* of the anchoring's equations: see anchoring.c */

enum lc_alignment { LC_NONE, LC_NORMAL, LC_PLANAR, LC_FIXED };

typedef struct {
    enum lc_alignment kind;
    double w1, w2, director[3];
} lc_anchoring;

/* The solids, and what they do to the liquid crystal. */
typedef struct {
    lc_anchoring walls, particles;
    double kappa, q0, bulk_order;
    int shared_term;        /* whether all of a site's solid faces have one surface term */
    const double *inverses; /* of lc_anchoring_matrix, for each pattern */
    lb_array links;         /* with one layer of ghosts; absent if nothing is solid */
    lb_array owner;         /* int32: 1 + the copy that covers a site, or 0; may be absent */
    const colloid *copies;
    int origin[3];
} lc_surfaces;

/* The composition of an emulsion. `phi` is absent in a pure liquid crystal. */
typedef struct {
    lb_array phi, next_phi, gradient;
    double delta, w; /* gamma grows by delta (1 + phi); the energy gains w grad phi.Q.grad phi */
} lc_composition;

typedef struct {
    double a0, gamma, k, q, xi, mobility; /* k and q are kappa and q0 after the redshift */
    double zeta0, zeta1, zeta2;
    double electric[3], epsilon;
    enum lb_stencil stencil;
    int anchored;    /* whether the stencil obeys the anchoring at solid faces */
    int order;       /* of the advection */
    int relaxed;     /* whether the collision takes the symmetric stress, and the force the rest */
    lb_array source; /* the Q that is differentiated */
    lb_array values; /* the Q that goes with those derivatives */
    lb_array flexure; /* Q.div Q, with two layers of ghosts, if there is a zeta2 */
    /* If present, a covered site goes on using the last derivatives that it had, as in Ludwig. They
     * are kept in 20 components. */
    lb_array stale;
    lc_surfaces surfaces;
    lc_composition composition;
} lc_fluid;

/* The arrays of a time step. Without `u` and `force`, Q only relaxes. */
typedef struct {
    lb_array u, force, next;
    lb_array links; /* the faces at which the stress pushes on a solid; may be absent */
    /* Each thread keeps the stress of 3 planes of a strip: `strip` + 2 rows of 9 entries. An entry
     * takes `pitch` doubles, of which the first LB_WIDEST come before the row's first site. */
    double *rings;
    ptrdiff_t strip, pitch;
    int joined;           /* whether each row is a whole periodic axis */
    lb_sum body_force[3]; /* an emulsion's total, but for the divergence of its stress */
} lc_step;

/* Write the force, and Q after one step. An emulsion's force is added to what is there. */
void lc_advance(const lc_fluid *, lc_step *, const lb_box *, lb_tally *);

enum lc_measure {
    LC_ENERGY,     /* the free energy density: its bulk part, its gradient part, and the whole */
    LC_DIVERGENCE, /* of Q */
    LC_FLEXURE,    /* Q.div Q */
    LC_STRESS,     /* the 9 entries of the pressure tensor whose divergence is the force */
    LC_RELAXED     /* the 6 entries that go into the collision */
};

/* Write one of these to `out`. */
void lc_evaluate(const lc_fluid *, enum lc_measure, const lb_array *out, const lb_box *);

/* Add up Q:curl Q, and |div Q|^2 + |curl Q|^2, whose ratio gives the best redshift. */
void lc_sum_distortion(const lc_fluid *, const lb_box *, lb_sum sums[2]);

/* Add the force and the torque on each copy to its 6 numbers in `loads`. */
void lc_push_particles(const lc_fluid *, const lb_box *, double *loads);

/* The matrix of the anchoring's equations, over kappa, for one pattern of solid faces. */
void lc_anchoring_matrix(int pattern, double matrix[LC_UNKNOWNS * LC_UNKNOWNS]);

/* The surface energy of a box of sites at a wall with the normal `axis`. */
double lc_wall_energy(const lc_surfaces *, const lb_array *q, const lb_box *, int axis);

/* Add the surface energy of the faces between fluid and particles, and their number. */
void lc_particle_energy(const lc_surfaces *, const lb_array *q, const lb_box *, double sums[2]);

#endif
