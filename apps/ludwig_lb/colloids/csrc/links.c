/* Bounce-back on the links between particles and fluid.
 *
 * A link runs from a fluid site x along c_p to a covered site y. The sweep has already turned the
 * population round, in the slot A[opposite p](x): these passes weigh it, and correct it there.
 * All the links into y have the moment arm d = y - centre, so they are summed before it is applied.
 * The sum of w q over a closed surface is zero, so f - w rho0 stands for f, and rounds less. */
#include "block.h"

/* A covered site with links to owned fluid sites. */
typedef struct {
    int site[3], copy;
    uint32_t links; /* bit p: from the site at -c_p */
    double d[3];
} surface_site;

static const uint32_t ALL_LINKS = (1u << Q) - 2;

INLINE bool has(uint32_t links, int p) { return links >> p & 1; }

INLINE uint32_t axis_links(void)
{
    uint32_t links = 0;
    EACH_AXIS (a) links |= 1u << ALONG[a] | 1u << opposite(ALONG[a]);
    return links;
}

/* The slots of the links, as offsets from A[0](y). */
static void find_slots(const lb_array *f, ptrdiff_t slots[Q])
{
    for (int p = 0; p < Q; p++) slots[p] = opposite(p) * f->component - towards(f, p);
}

static const lb_array *array_of(const colloid_block *block, int set)
{
    return &((const lb_lattice *)block->sets[set])->f;
}

static void velocity_at(const colloid_block *block, const colloid *p, const int site[3], double u[3])
{
    double d[3];
    from_centre(block, p, p->r, site, d);
    surface_velocity(p, d, u);
}

/* The speed of the flat wall that a ghost site lies in. The sweep's rule for a moving wall adds
 * momentum on every link of the face, also on those that a particle has covered. */
static double wall_speed(const colloid_world *world, const colloid_block *block, const int site[3])
{
    EACH_AXIS (a) {
        const int cell = site[a] + block->origin[a];
        if (world->walls[a] && (cell < 0 || cell >= world->size[a])) return world->wall_speed[cell > 0];
    }
    return 0.0;
}

/* A link to another solid carries the pressure of the equilibria on both sides of it. */
static void press(colloid_world *world, const colloid_block *block, const colloid *copies,
                  colloid_sums *sums, const surface_site *y, uint32_t links)
{
    double mine[3], theirs[3], force[3] = {0};
    velocity_at(block, copies + y->copy, y->site, mine);
    for (; links; links &= links - 1) {
        const int p = __builtin_ctz(links);
        int x[3];
        step_along(y->site, p, -1, x);
        const int32_t other = *AT(int32_t, block->owner, x);
        const double rest = weight(p) * (1.0 - world->rho0); /* as in Ludwig, density 1 inside */
        double both = rest + moving_part(opposite(p), mine);
        if (other) {
            velocity_at(block, copies + other - 1, x, theirs);
            both += rest + moving_part(p, theirs);
        } else {
            const double sliding = 3.0 * world->rho0 * C[p][X] * wall_speed(world, block, x);
            const double wall = both + 2.0 * weight(p) * (world->rho0 - 1.0 - sliding);
            EACH_AXIS (a) world->wall_momentum[a] -= wall * C[p][a];
        }
        EACH_AXIS (a) force[a] += both * C[p][a];
    }
    add_at(sums->push, y->d, force);
}

/* The links into a site that is next to, or among, the ghosts: only those from owned sites. */
static uint32_t edge_links(colloid_world *world, colloid_block *block, const int site[3])
{
    const lb_array *f = array_of(block, 0);
    uint32_t links = 0;
    for (int p = 1; p < Q; p++) {
        int x[3];
        step_along(site, p, -1, x);
        if (!within(block, x, 0) || *AT(uint8_t, block->status, x) != FLUID) continue;
        links |= 1u << p;
        int64_t *slot = within(block, site, 0) ? NULL : append(world, &block->exposed, sizeof *slot);
        if (slot) *slot = offset_of(f, x) + opposite(p) * f->component;
    }
    return links;
}

static void find_links(colloid_world *world, colloid_block *block, const colloid *copies,
                       colloid_sums *sums, int n)
{
    const colloid *p = copies + n;
    const span s = span_of(block, p, p->anchor, 1);
    ptrdiff_t to_status[Q], to_owner[Q];
    for (int q = 0; q < Q; q++) {
        to_status[q] = -towards(block->status, q);
        to_owner[q] = -towards(block->owner, q);
    }
    EACH_SITE (site, s) {
        const int32_t *owner = AT(int32_t, block->owner, site);
        if (*owner != n + 1) continue;
        surface_site y = {.site = {site[X], site[Y], site[Z]}, .copy = n};
        from_centre(block, p, p->anchor, site, y.d);
        if (within(block, site, 0)) {
            const uint8_t *status = AT(uint8_t, block->status, site);
            uint32_t inner = 0;
            UNROLLED (int q = 1; q < Q; q++) {
                y.links |= (uint32_t)(status[to_status[q]] == FLUID) << q;
                inner |= (uint32_t)(owner[to_owner[q]] == n + 1) << q;
            }
            sums->faces += __builtin_popcount(~inner & axis_links());
            const uint32_t solid = ALL_LINKS & ~inner & ~y.links;
            if (solid) press(world, block, copies, sums, &y, solid);
        }
        if (!within(block, site, -1)) y.links = edge_links(world, block, site);
        if (!y.links) continue;
        sums->fluid_faces += __builtin_popcount(y.links & axis_links());
        surface_site *kept = append(world, &block->surface, sizeof y);
        if (kept) *kept = y;
    }
}

void colloid_find_links(colloid_world *world, colloid_block *block, const colloid *copies,
                        colloid_sums *sums, ptrdiff_t count)
{
    block->surface.count = block->exposed.count = 0;
    for (int n = 0; n < count; n++) find_links(world, block, copies, sums + n, n);
}

void colloid_return_phi(colloid_block *block, colloid *copies, const colloid_sums *totals,
                        ptrdiff_t count)
{
    for (ptrdiff_t n = 0; n < count; n++) copies[n].delta_phi += totals[n].phi;
    EACH_ITEM (surface_site, y, block->surface) {
        const double owed = copies[y->copy].delta_phi;
        double *phi = AT(double, block->phi, y->site);
        for (uint32_t links = owed ? y->links & axis_links() : 0; links; links &= links - 1)
            phi[-towards(block->phi, __builtin_ctz(links))] += owed / totals[y->copy].fluid_faces;
    }
    for (ptrdiff_t n = 0; n < count; n++)
        if (totals[n].fluid_faces > 0.0) copies[n].delta_phi = 0.0;
}

/* A squirmer's surface slips at sin(theta) (b1 + b2 cos(theta)) along the meridian. With e for the
 * unit vector to the link, sin(theta) times that direction is m - e cos(theta). */
static void squirm(const colloid_world *world, const colloid *p, const surface_site *y, double *f,
                   const ptrdiff_t slots[Q], colloid_sums *sums)
{
    const double length = sqrt(dot(p->m, p->m));
    double force[3] = {0};
    for (uint32_t links = length > 0.0 ? y->links : 0; links; links &= links - 1) {
        const int q = __builtin_ctz(links);
        double r[3];
        EACH_AXIS (a) r[a] = y->d[a] - 0.5 * C[q][a];
        const double distance = sqrt(dot(r, r));
        if (distance == 0.0) continue;
        const double cosine = dot(r, p->m) / (distance * length);
        const double meridian = along(q, p->m) / length - cosine * along(q, r) / distance;
        const double slip = 6.0 * weight(q) * world->rho0 * (p->b1 + p->b2 * cosine) * meridian;
        f[slots[q]] += slip;
        sums->slip_mass += slip;
        EACH_AXIS (a) force[a] += slip * C[q][a];
    }
    add_at(sums->push, y->d, force);
}

/* The composition's stress on the faces, which the solver has credited to the walls. */
static void feel_stress(colloid_world *world, const colloid_block *block, const surface_site *y,
                        colloid_sums *sums)
{
    const double *here = AT(double, block->potentials, y->site);
    EACH_AXIS (b)
        for (int sign = -1; sign <= 1; sign += 2) {
            const int p = sign > 0 ? ALONG[b] : opposite(ALONG[b]);
            if (!has(y->links, p)) continue;
            EACH_AXIS (a) {
                const ptrdiff_t entry = (STRESS + ENTRY[a][b]) * component_of(block->potentials);
                const double force = sign * here[entry - towards(block->potentials, p)];
                sums->external[a] += force;
                world->wall_momentum[a] -= force;
            }
        }
}

/* Add T G T^T to the upper triangle `out`, where T c = (c, d x c) and G is symmetric. */
INLINE void add_friction(double *out, const double d[3], double g[3][3])
{
    double half[3][MOTIONS] = {{0}};
    UNROLLED (int a = X; a <= Z; a++) add_at(half[a], d, g[a]);
    UNROLLED (int i = 0; i < MOTIONS; i++) {
        double row[MOTIONS] = {0};
        add_at(row, d, (double[3]){half[X][i], half[Y][i], half[Z][i]});
        UNROLLED (int j = i; j < MOTIONS; j++) *out++ += row[j];
    }
}

/* 1 or 0. Arithmetic is faster here than branches, which cannot be predicted. */
INLINE double on(uint32_t links, int p) { return links >> p & 1; }

/* The slot of link p if it exists, and else that of the covered site itself, which is unused. */
INLINE ptrdiff_t slot_or_spare(const ptrdiff_t slots[Q], uint32_t links, int p)
{
    return slots[p] & -(ptrdiff_t)(links >> p & 1);
}

void colloid_sum_links(colloid_world *world, const colloid_block *block, const colloid *copies,
                       colloid_sums *all)
{
    const lb_array *array = array_of(block, 0);
    ptrdiff_t slots[Q];
    find_slots(array, slots);
    EACH_ITEM (surface_site, y, block->surface) {
        colloid_sums *sums = all + y->copy;
        double *f = AT(double, array, y->site);
        double w = 0.0, wc[3] = {0}, wcc[3][3] = {{0}}, force[3] = {0};
        f[0] = 0.0;
        UNROLLED (int p = 1; p <= PAIRS; p++) {
            const double in = weight(p) * on(y->links, p), out = weight(p) * on(y->links, Q - p);
            const double net = (f[slot_or_spare(slots, y->links, p)] - in * world->rho0) -
                               (f[slot_or_spare(slots, y->links, Q - p)] - out * world->rho0);
            w += in + out;
            UNROLLED (int a = X; a <= Z; a++) {
                if (!C[p][a]) continue;
                force[a] += C[p][a] * 2.0 * net;
                wc[a] += C[p][a] * (in - out);
                UNROLLED (int b = X; b <= Z; b++)
                    if (C[p][b]) wcc[a][b] += C[p][a] * C[p][b] * (in + out);
            }
        }
        sums->w += w;
        add_at(sums->wq, y->d, wc);
        add_at(sums->push, y->d, force);
        add_friction(sums->wqq, y->d, wcc);
        /* The sweep has credited every blocked link to the walls. */
        EACH_AXIS (a) world->wall_momentum[a] -= force[a] + 2.0 * (world->rho0 - 1.0) * wc[a];

        if (copies[y->copy].active) squirm(world, copies + y->copy, y, f, slots, sums);
        if (block->potentials) feel_stress(world, block, y, sums);
        for (uint32_t links = block->sets[1] ? y->links : 0; links; links &= links - 1) {
            const int p = __builtin_ctz(links);
            const double phi = weight(p) * AT(double, block->phi, y->site)[-towards(block->phi, p)];
            add_at(sums->w_phi_q, y->d, (double[3]){phi * C[p][X], phi * C[p][Y], phi * C[p][Z]});
        }
    }
}

static double times_motion(const double q[MOTIONS], const colloid *p)
{
    return dot(q, p->v) + dot(q + 3, p->w);
}

/* h loses 6 w phi q.V, which the particle returns in the next step, each link its share w / W. */
static void bounce_order(const colloid_block *block, colloid *copies, const colloid_sums *totals,
                         ptrdiff_t count)
{
    const lb_array *array = array_of(block, 1);
    ptrdiff_t slots[Q];
    find_slots(array, slots);
    for (ptrdiff_t n = 0; n < count; n++) copies[n].delta_phi += totals[n].phi;
    EACH_ITEM (surface_site, y, block->surface) {
        const colloid *p = copies + y->copy;
        const double *phi = AT(double, block->phi, y->site), owed = p->delta_phi / totals[y->copy].w;
        double *h = AT(double, array, y->site), u[3];
        surface_velocity(p, y->d, u);
        for (uint32_t links = y->links; links; links &= links - 1) {
            const int q = __builtin_ctz(links);
            h[slots[q]] -= weight(q) * (6.0 * phi[-towards(block->phi, q)] * along(q, u) - owed);
        }
    }
    for (ptrdiff_t n = 0; n < count; n++)
        if (totals[n].w > 0.0) copies[n].delta_phi = 6.0 * times_motion(totals[n].w_phi_q, copies + n);
}

/* f loses 6 w rho0 (q - mean q).V, and its share w / W of the mass that has been created. */
void colloid_bounce(const colloid_world *world, const colloid_block *block, colloid *copies,
                    const colloid_sums *totals, ptrdiff_t count)
{
    const lb_array *array = array_of(block, 0);
    ptrdiff_t slots[Q];
    find_slots(array, slots);
    EACH_ITEM (surface_site, y, block->surface) {
        const colloid *p = copies + y->copy;
        const colloid_sums *sums = totals + y->copy;
        const double created = sums->mass + sums->slip_mass;
        const double even = (created - 6.0 * world->rho0 * times_motion(sums->wq, p)) / sums->w;
        double *f = AT(double, array, y->site), u[3];
        surface_velocity(p, y->d, u);
        EACH_AXIS (a) u[a] *= 6.0 * world->rho0;
        for (uint32_t links = y->links; links; links &= links - 1) {
            const int q = __builtin_ctz(links);
            f[slots[q]] -= weight(q) * (C[q][X] * u[X] + C[q][Y] * u[Y] + C[q][Z] * u[Z] + even);
        }
    }
    if (block->sets[1]) bounce_order(block, copies, totals, count);
}
