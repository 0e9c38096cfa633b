/* Bounce-back on the links between particles and fluid.
 *
 * A link runs from a fluid site x along c_p to a covered site y. The sweep has already turned the
 * population round, in the slot A[opposite p](x): these passes weigh it, and correct it there.
 * All the links into y have the moment arm d = y - centre. So the links of one direction need only
 * their sums of f, f d, 1, d and d d, and the passes over them have no branch that depends on data.
 * The sum of w q over a closed surface is zero, so f - w rho0 stands for f, and rounds less. */
#include "block.h"

typedef double four __attribute__((vector_size(32), aligned(8)));

/* A covered site with links to owned fluid sites. */
typedef struct {
    four arm;         /* d, and then 1 */
    ptrdiff_t offset; /* in the populations */
    int site[3], copy;
    uint32_t links; /* bit p: from the site at -c_p */
} surface_site;

/* A link is its direction in the low bits, and the number of its surface site above them. */
typedef uint32_t link;
enum { DIRECTION_BITS = 5, MOST_SITES = 1 << (32 - DIRECTION_BITS) };
enum { AHEAD = 48 }; /* links between asking for a slot and using it: few are in the cache */

INLINE int direction_of(link l) { return l & ((1 << DIRECTION_BITS) - 1); }
INLINE const double *arm_of(const surface_site *y) { return (const double *)&y->arm; }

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

VECTORISED void colloid_paint_velocity(const colloid_block *block, const colloid *copies,
                                       const void *u)
{
    EACH_ITEM (painted_site, at, block->painted) {
        if (!within(block, at->site, 0) || *AT(int32_t, block->owner, at->site) != at->copy + 1) continue;
        double velocity[3];
        velocity_at(block, copies + at->copy, at->site, velocity);
        EACH_AXIS (a) AT(double, u, at->site)[a * component_of(u)] = velocity[a];
    }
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
        const double rho = world->match_ludwig ? 1.0 : world->rho0; /* inside the particles */
        const double rest = weight(p) * (rho - world->rho0);
        double both = rest + rho * moving_part(opposite(p), mine);
        if (other) {
            velocity_at(block, copies + other - 1, x, theirs);
            both += rest + rho * moving_part(p, theirs);
        } else {
            const double sliding = 3.0 * world->rho0 * C[p][X] * wall_speed(world, block, x);
            const double wall = both + 2.0 * weight(p) * (world->rho0 - 1.0 - sliding);
            EACH_AXIS (a) world->wall_momentum[a] -= wall * C[p][a];
        }
        EACH_AXIS (a) force[a] += both * C[p][a];
    }
    add_at(sums->push, arm_of(y), force);
}

/* The links into a site that is next to, or among, the ghosts: only those from owned sites. */
static uint32_t edge_links(colloid_world *world, colloid_block *block, const int site[3])
{
    const lb_array *f = array_of(block, 0);
    /* An exchange overwrites the slots of links that leave the block, but not at a joined row's end. */
    const bool joined = ((const lb_lattice *)block->sets[0])->wrap;
    const bool exposed = !within(block, (int[3]){site[X], site[Y], joined ? 0 : site[Z]}, 0);
    uint32_t links = 0;
    for (int p = 1; p < Q; p++) {
        int x[3];
        step_along(site, p, -1, x);
        if (!within(block, x, 0) || *AT(uint8_t, block->status, x) != FLUID) continue;
        links |= 1u << p;
        int64_t *slot = exposed ? append(world, &block->exposed, sizeof *slot) : NULL;
        if (slot) *slot = offset_of(f, x) + opposite(p) * f->component;
    }
    return links;
}

static void keep_links(colloid_world *world, colloid_block *block, const surface_site *y)
{
    const link first = (link)block->surface.count << DIRECTION_BITS;
    if (block->surface.count == MOST_SITES) report(world, COLLOID_NO_MEMORY, 0, 0);
    if (block->surface.count == MOST_SITES || !reserve(world, &block->surface, sizeof *y, 1) ||
        !reserve(world, &block->link_list, sizeof(link), Q + AHEAD))
        return;
    ((surface_site *)block->surface.items)[block->surface.count++] = *y;
    link *start = block->link_list.items, *next = start + block->link_list.count;
    UNROLLED (int p = 1; p < Q; p++) {
        *next = first | p;
        next += has(y->links, p);
    }
    block->link_list.count = next - start;
}

static void list_links(colloid_world *world, colloid_block *block, const colloid *copies,
                       colloid_sums *all)
{
    ptrdiff_t to_status[Q], to_owner[Q];
    for (int q = 0; q < Q; q++) {
        to_status[q] = -towards(block->status, q);
        to_owner[q] = -towards(block->owner, q);
    }
    EACH_ITEM (painted_site, painted, block->painted) {
        const int n = painted->copy, *site = painted->site;
        const int32_t *owner = AT(int32_t, block->owner, site);
        if (*owner != n + 1 || !within(block, site, 1)) continue;
        double d[3];
        from_centre(block, copies + n, copies[n].anchor, site, d);
        surface_site y = {.arm = {d[X], d[Y], d[Z], 1.0},
                          .offset = offset_of(array_of(block, 0), site),
                          .site = {site[X], site[Y], site[Z]},
                          .copy = n};
        if (within(block, site, 0)) {
            const uint8_t *status = AT(uint8_t, block->status, site);
            uint32_t inner = 0;
            UNROLLED (int q = 1; q < Q; q++) {
                y.links |= (uint32_t)(status[to_status[q]] == FLUID) << q;
                inner |= (uint32_t)(owner[to_owner[q]] == n + 1) << q;
            }
            all[n].faces += __builtin_popcount(~inner & axis_links());
            const uint32_t solid = ALL_LINKS & ~inner & ~y.links;
            if (solid) press(world, block, copies, all + n, &y, solid);
        }
        if (!within(block, site, -1)) y.links = edge_links(world, block, site);
        all[n].fluid_faces += __builtin_popcount(y.links & axis_links());
        if (y.links) keep_links(world, block, &y);
    }
}

VECTORISED void colloid_find_links(colloid_world *world, colloid_block *block, const colloid *copies,
                                   colloid_sums *sums)
{
    block->surface.count = block->link_list.count = block->exposed.count = 0;
    list_links(world, block, copies, sums);
    /* Looking ahead from the last links leads to the first site. */
    if (block->link_list.count)
        memset((link *)block->link_list.items + block->link_list.count, 0, AHEAD * sizeof(link));
}

VECTORISED void colloid_return_phi(colloid_block *block, colloid *copies, const colloid_sums *totals,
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
        EACH_AXIS (a) r[a] = y->arm[a] - 0.5 * C[q][a];
        const double distance = sqrt(dot(r, r));
        if (distance == 0.0) continue;
        const double cosine = dot(r, p->m) / (distance * length);
        const double meridian = along(q, p->m) / length - cosine * along(q, r) / distance;
        const double slip = 6.0 * weight(q) * world->rho0 * (p->b1 + p->b2 * cosine) * meridian;
        f[slots[q]] += slip;
        sums->slip_mass += slip;
        EACH_AXIS (a) force[a] += slip * C[q][a];
    }
    add_at(sums->push, arm_of(y), force);
}

/* A model's stress on the faces, which the solver has credited to the walls. */
static void feel_stress(colloid_world *world, const colloid_block *block, const surface_site *y,
                        colloid_sums *sums)
{
    const double *here = AT(double, block->stress, y->site);
    EACH_AXIS (b)
        for (int sign = -1; sign <= 1; sign += 2) {
            const int p = sign > 0 ? ALONG[b] : opposite(ALONG[b]);
            if (!has(y->links, p)) continue;
            double force[3], face[3] = {0};
            EACH_AXIS (a) {
                const ptrdiff_t entry =
                    (block->symmetric ? ENTRY[a][b] : 3 * a + b) * component_of(block->stress);
                force[a] = sign * here[entry - towards(block->stress, p)];
                world->wall_momentum[a] -= force[a];
                if (block->turning) face[a] = y->arm[a] - 0.5 * C[p][a];
            }
            add_at(sums->external, face, force);
        }
}

/* The links of a block, in the order of their copies. */
typedef struct {
    const link *next, *end;
    const surface_site *sites;
    double *f;
    ptrdiff_t slots[Q];
} walk;

INLINE void start_walk(walk *w, const colloid_block *block)
{
    w->next = block->link_list.items;
    w->end = w->next ? w->next + block->link_list.count : NULL;
    w->sites = block->surface.items;
    w->f = array_of(block, 0)->at;
    find_slots(array_of(block, 0), w->slots);
}

INLINE const surface_site *site_of(const walk *w, link l) { return w->sites + (l >> DIRECTION_BITS); }

INLINE double *slot_of(const walk *w, link l)
{
    return w->f + site_of(w, l)->offset + w->slots[direction_of(l)];
}

/* Each link `l` of the next copy. */
#define EACH_LINK(l, w, n)                                                                         \
    for (link l; (w).next < (w).end && site_of(&(w), l = *(w).next)->copy == (n);                  \
         __builtin_prefetch(slot_of(&(w), (w).next++[AHEAD]), 1))

/* The sums over a copy's links in one direction. With e = (d, 1): of f e, and of e e^T. */
typedef struct {
    four f, by[3];
    double count;
} moments;

/* q = K e for the links along c. This is row i of K times `e`. */
INLINE double q_of(int p, int i, four e)
{
    if (i < 3) return C[p][i] ? C[p][i] * e[3] : -0.0;
    const int b = (i + 1) % 3, c = (i + 2) % 3;
    return (C[p][c] ? C[p][c] * e[b] : -0.0) - (C[p][b] ? C[p][b] * e[c] : 0.0);
}

/* Opposite directions have opposite K, so they are taken together. */
INLINE void add_moments(colloid_sums *sums, const moments m[Q])
{
    UNROLLED (int p = 1; p <= PAIRS; p++) {
        const moments *in = m + p, *out = m + Q - p;
        const four e_in = {in->by[X][3], in->by[Y][3], in->by[Z][3], in->count};
        const four e_out = {out->by[X][3], out->by[Y][3], out->by[Z][3], out->count};
        const four net = weight(p) * (e_in - e_out), push = 2.0 * (in->f - out->f);
        four both[4] = {[3] = weight(p) * (e_in + e_out)};
        UNROLLED (int a = X; a <= Z; a++) both[a] = weight(p) * (in->by[a] + out->by[a]);
        sums->w += both[3][3];
        double *entry = sums->wqq;
        UNROLLED (int i = 0; i < MOTIONS; i++) {
            sums->wq[i] += q_of(p, i, net);
            sums->push[i] += q_of(p, i, push);
            four row;
            UNROLLED (int k = 0; k < 4; k++) row[k] = q_of(p, i, both[k]);
            UNROLLED (int j = i; j < MOTIONS; j++) *entry++ += q_of(p, j, row);
        }
    }
}

static void sum_fluid_links(colloid_world *world, const colloid_block *block, colloid_sums *all)
{
    double rest[Q];
    for (int p = 0; p < Q; p++) rest[p] = weight(p) * world->rho0;
    walk w;
    for (start_walk(&w, block); w.next < w.end;) {
        const int n = site_of(&w, *w.next)->copy;
        moments m[Q] = {0};
        EACH_LINK (l, w, n) {
            const surface_site *y = site_of(&w, l);
            moments *mine = m + direction_of(l);
            mine->f += (*slot_of(&w, l) - rest[direction_of(l)]) * y->arm;
            UNROLLED (int a = X; a <= Z; a++) mine->by[a] += arm_of(y)[a] * y->arm;
            mine->count += 1.0;
        }
        colloid_sums sums = {0};
        add_moments(&sums, m);
        /* The sweep has credited every blocked link to the walls. */
        EACH_AXIS (a) world->wall_momentum[a] -= sums.push[a] + 2.0 * (world->rho0 - 1.0) * sums.wq[a];
        colloid_add(&sums, &(int64_t){n}, 1, all);
    }
}

VECTORISED void colloid_sum_links(colloid_world *world, const colloid_block *block, const colloid *copies,
                                  colloid_sums *all)
{
    sum_fluid_links(world, block, all);
    const lb_array *array = array_of(block, 0);
    ptrdiff_t slots[Q];
    find_slots(array, slots);
    EACH_ITEM (surface_site, y, block->surface) {
        colloid_sums *sums = all + y->copy;
        if (copies[y->copy].active)
            squirm(world, copies + y->copy, y, AT(double, array, y->site), slots, sums);
        if (block->stress) feel_stress(world, block, y, sums);
        for (uint32_t links = block->sets[1] ? y->links : 0; links; links &= links - 1) {
            const int p = __builtin_ctz(links);
            const double phi = weight(p) * AT(double, block->phi, y->site)[-towards(block->phi, p)];
            add_at(sums->w_phi_q, arm_of(y), (double[3]){phi * C[p][X], phi * C[p][Y], phi * C[p][Z]});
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
        surface_velocity(p, arm_of(y), u);
        for (uint32_t links = y->links; links; links &= links - 1) {
            const int q = __builtin_ctz(links);
            h[slots[q]] -= weight(q) * (6.0 * phi[-towards(block->phi, q)] * along(q, u) - owed);
        }
    }
    for (ptrdiff_t n = 0; n < count; n++)
        if (totals[n].w > 0.0) copies[n].delta_phi = 6.0 * times_motion(totals[n].w_phi_q, copies + n);
}

/* f loses 6 w rho0 (q - mean q).V, and its share w / W of the mass that has been created.
 * As q.V = c.v + d.(c x w), that is a product with (d, 1) for each direction. */
static void bounce_fluid(const colloid_world *world, const colloid_block *block,
                         const colloid *copies, const colloid_sums *totals)
{
    const double k = 6.0 * world->rho0;
    walk w;
    for (start_walk(&w, block); w.next < w.end;) {
        const int n = site_of(&w, *w.next)->copy;
        const colloid *p = copies + n;
        const colloid_sums *sums = totals + n;
        const double even = (sums->mass + sums->slip_mass - k * times_motion(sums->wq, p)) / sums->w;
        four loss[Q];
        UNROLLED (int q = 1; q < Q; q++) {
            double t[3];
            cross((double[3]){C[q][X], C[q][Y], C[q][Z]}, p->w, t);
            loss[q] = weight(q) * (four){k * t[X], k * t[Y], k * t[Z], k * along(q, p->v) + even};
        }
        EACH_LINK (l, w, n) {
            const four terms = loss[direction_of(l)] * site_of(&w, l)->arm;
            *slot_of(&w, l) -= (terms[0] + terms[2]) + (terms[1] + terms[3]);
        }
    }
}

VECTORISED void colloid_bounce(const colloid_world *world, const colloid_block *block, colloid *copies,
                               const colloid_sums *totals, ptrdiff_t count)
{
    bounce_fluid(world, block, copies, totals);
    if (block->sets[1]) bounce_order(block, copies, totals, count);
}
