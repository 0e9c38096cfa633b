/* What Python sees of the colloids' kernels. docs/colloids.md has the method. */
#ifndef LUDWIG_LB_COLLOIDS_API_H
#define LUDWIG_LB_COLLOIDS_API_H
#include <stddef.h>
#include <stdint.h>

/* A particle, or a copy of one. It starts with the record of Ludwig's files. */
typedef struct {
    int32_t index, rebuild, nbonds, nangles, fixed_r, fixed_v, fixed_w, fixed_s, old_type, bond[2];
    int32_t rng, fixed_r_axis[3], fixed_v_axis[3], kind, version, bc, shape, active, magnetic;
    int32_t attributes, spare[7];
    double a0, ah, r[3], v[3], w[3], s[3], m[3], b1, b2, c, h;
    double dr[3];     /* the next step's move */
    double delta_phi; /* composition that the fluid is owed */
    double q[2], permittivity, owed[2]; /* its ions, and those that the fluid is owed */
    double faces, fluid_faces;
    double al; /* of a subgrid particle: the radius that the lattice gives a point force */
    double ellipsoid[3], quaternions[8], mapped[4];

    double anchor[3], old_anchor[3]; /* r at the last two updates of the solid sites */
    double old_v[3];                 /* v before the last step */
    double drag[3];                  /* the fluid's force in the last step */
    /* A copy lies at r + shift. All copies have the same r, so they agree on every site. */
    int32_t shift[3];
    int32_t home; /* whether this copy's centre is in this rank's block */
} colloid;

enum { COLLOID_SUBGRID = 2 }; /* a value of bc */
enum { SUBGRID_REACH = 2 };   /* in sites, along each axis */

/* What the ranks add up for a particle. A link along c at r from the centre has q = (c, r x c). */
typedef struct {
    double external[6]; /* force and torque from anything but the fluid's populations */
    double push[6];     /* sum of 2 f q, and the momentum of sites covered and uncovered */
    double w, wq[6], wqq[21];
    double w_phi_q[6];
    double mass;      /* that uncovering sites has created */
    double slip_mass; /* that a squirmer's slip has created */
    double phi;       /* that covering sites has taken from the fluid */
    double faces, fluid_faces;
} colloid_sums;

enum colloid_trouble {
    COLLOID_FINE, COLLOID_TOO_FAST, COLLOID_DRIFTED, COLLOID_ESCAPED, COLLOID_OVERLAP,
    COLLOID_IN_WALL, COLLOID_IN_SOLID, COLLOID_AT_EDGE, COLLOID_BROKEN_BOND,
    COLLOID_ONE_SIDED_BOND, COLLOID_NO_MEMORY
};

/* The box and what is constant in it, and what the kernels report. */
typedef struct {
    int32_t size[3], periodic[3], walls[3];
    int32_t keep_clear[3][2]; /* faces whose layer of sites no particle may cover */
    int32_t match_ludwig;     /* whether to repeat Ludwig's faults */
    double wall_speed[2];
    double rho0, viscosity, phi0, density;
    double temperature; /* of the noise of subgrid particles, and of lubrication */
    int64_t stream, step; /* which choose the noise of lubrication */
    double gravity[3], buoyancy[3], magnetic_field[3];
    double site_force[3]; /* on each site that a particle covers */
    double wall_cutoff, wall_offset; /* of lubrication */
    double drift;                    /* how far a particle may stray from its anchor */

    double wall_momentum[3]; /* gained through the particles; the kernels add to it */
    int32_t trouble, culprits[2]; /* the first thing to go wrong */
} colloid_world;

/* A block near this one, as seen by copies with this shift. Cells count from 0. */
typedef struct {
    int32_t rank, shift[3], lo[3], hi[3];
} colloid_route;

/* Take the pending move, and with `rebuild` drop the anchor. */
void colloid_move(colloid_world *, colloid *particles, ptrdiff_t count, int rebuild);

/* Copy each particle for every route whose block is within `reach`, route by route, noting its
 * position in `sources` and each route's end in `ends`. Returns the number of copies, of which
 * only `capacity` are made. */
ptrdiff_t colloid_copy(const colloid *particles, ptrdiff_t count, const colloid_route *routes,
                       ptrdiff_t route_count, double reach, colloid *copies, int64_t *sources,
                       int64_t *ends, ptrdiff_t capacity);

/* Add `parts[k]` to `totals[sources[k]]`. */
void colloid_add(const colloid_sums *parts, const int64_t *sources, ptrdiff_t count,
                 colloid_sums *totals);

/* Solve for the new velocities, and work out the next move. */
void colloid_accelerate(colloid_world *, colloid *copies, const colloid_sums *, ptrdiff_t count);

enum colloid_potential { COLLOID_NONE, COLLOID_SOFT, COLLOID_LENNARD_JONES, COLLOID_YUKAWA };

typedef struct {
    double epsilon, sigma, nu, cutoff; /* Yukawa's kappa is in sigma */
} colloid_law;

typedef struct {
    enum colloid_potential pair;
    const colloid_law *laws; /* kinds x kinds; with one kind, a particle's own is ignored */
    int32_t kinds;
    colloid_law wall;        /* a cut-off of 0 is no potential */
    double normal_cutoff, tangential_cutoff;
    double bond_k, bond_r0, angle_k; /* bond_r0 of 0 is no bonds */
    double range;            /* of the pair search */
    double clearance;        /* not negative: a smaller gap to anything is trouble */
} colloid_forces;

/* The potentials' statistics. Start each minimum and maximum at its neutral value. */
typedef struct {
    double cell[3]; /* the least gap counts pairs in adjacent cells of this size, as Ludwig's does */
    double wall_energy, pair_energy, bond_energy, angle_energy;
    double wall_gap, pair_gap, bond_min, bond_max, cosine_min, cosine_max;
} colloid_survey;

/* Add the forces on and by each copy that is at home to `external`. */
void colloid_interact(colloid_world *, const colloid_forces *, const colloid *copies,
                      colloid_sums *, ptrdiff_t count, colloid_survey *);

/* An array that the kernels grow as they need. */
typedef struct {
    void *items;
    ptrdiff_t count, capacity;
} colloid_list;

/* A weighted sum over some of the fluid neighbours of a site that has been uncovered. */
typedef struct {
    int32_t rank, cell[3]; /* the site's owner, and the site */
    double weight, phi, f[2][19];
} colloid_refill;

/* A site, owned or a ghost, that a copy has covered or uncovered. */
typedef struct {
    int32_t site[3], copy, covered;
    colloid_refill gathered;
} colloid_change;

/* This rank's sites. The untyped pointers are the solver's, and NULL for what it does not have. */
typedef struct {
    int32_t origin[3], shape[3], depth; /* the depth of the ghosts of status, owner and wetting */
    void *sets[2];                      /* lb_lattice: the fluid's populations, and those of phi */
    void *population;                   /* lb_population */
    void *status, *links, *neighbours, *wetting, *u, *phi, *spare_phi, *stress; /* lb_array */
    int32_t symmetric; /* whether the stress has 6 components, and not 9 */
    int32_t turning;   /* whether it gives a torque as well as a force */
    void *owner;     /* lb_array of int32: 1 + the number of the copy that covers a site, or 0 */
    int64_t covered; /* owned sites */
    colloid_list refills; /* colloid_refill, from colloid_remap */
    colloid_list exposed; /* int64, from colloid_find_links: slots of links that leave the block */
    colloid_list changes; /* colloid_change, from colloid_remap */
    colloid_list painted, left, arrivals, surface, link_list; /* the kernels' own */
} colloid_block;

/* Make solid the sites around each copy's anchor. Without `sums`, the fluid is left as it is.
 * Otherwise covered sites give it up, and `refills` lists what this rank has for uncovered ones. */
void colloid_remap(colloid_world *, colloid_block *, const colloid *copies, colloid_sums *,
                   ptrdiff_t count, const colloid_route *routes, ptrdiff_t route_count);

/* Fill the uncovered sites from all ranks' `refills`. */
void colloid_fill(colloid_world *, colloid_block *, const colloid *copies, colloid_sums *,
                  const colloid_refill *refills, ptrdiff_t refill_count);

/* List the links to owned fluid sites, and add the pressure on links to other solids. */
void colloid_find_links(colloid_world *, colloid_block *, const colloid *copies, colloid_sums *);

/* Finite differences: share what the fluid is owed of phi among the faces. Takes totals. */
void colloid_return_phi(colloid_block *, colloid *copies, const colloid_sums *, ptrdiff_t count);

/* Set `u` at the owned sites that are covered to the velocity of their particle. */
void colloid_paint_velocity(const colloid_block *, const colloid *copies, const void *u);

/* After the collision: add up the links, and add the slip of squirmers to them. */
void colloid_sum_links(colloid_world *, const colloid_block *, const colloid *copies,
                       colloid_sums *);

/* After colloid_accelerate: correct what the links bounce back for the surface's motion. */
void colloid_bounce(const colloid_world *, const colloid_block *, colloid *copies,
                    const colloid_sums *, ptrdiff_t count);

/* Add each subgrid particle's force, from `totals`, to the lb_array `force` at the sites around it.
 * The share of a covered site goes to the `sums` of the particle there. */
void colloid_spread(const colloid_block *, const void *force, const colloid *copies,
                    const colloid_sums *totals, colloid_sums *sums, ptrdiff_t count);

/* After the collision: add the fluid's velocity around each subgrid particle to its `push`. */
void colloid_interpolate(const colloid_block *, const colloid *copies, colloid_sums *,
                         ptrdiff_t count);

void colloid_release(colloid_block *);

#endif
