/* Which sites the particles cover, and the fluid that this removes and creates. */
#include "block.h"

enum { JANUS = 1 }; /* an attribute: H varies as the cosine of the angle from s */

typedef colloid_change change;

/* A population on its way from a changed site. Where it is kept depends on the link's state. */
typedef struct {
    int site[3], p;
    double value[2];
} arrival;

static int sets_of(const colloid_block *block) { return block->sets[1] ? 2 : 1; }

static double *population(const colloid_block *block, int set, int p, const int site[3])
{
    double *(*find)(const lb_lattice *, int, ptrdiff_t, ptrdiff_t, ptrdiff_t) = block->population;
    return find(block->sets[set], p, site[X], site[Y], site[Z]);
}

static bool was_fluid(const colloid_block *block, const int site[3])
{
    const uint8_t status = *AT(uint8_t, block->status, site);
    return status == FLUID || status == COVERING;
}

static void note(colloid_world *world, colloid_block *block, const int site[3], int copy, bool covered)
{
    change *c = append(world, &block->changes, sizeof *c);
    if (!c) return;
    *c = (change){.site = {site[X], site[Y], site[Z]}, .copy = copy, .covered = covered};
    *AT(uint8_t, block->status, site) = covered ? COVERING : UNCOVERING;
}

/* Where spheres overlap, the higher index has the site. Walls and porous solids stay. */
INLINE void paint_site(colloid_world *world, colloid_block *block, const colloid *copies,
                       const painted_site *at, bool start)
{
    const colloid *p = copies + at->copy;
    int32_t *owner = AT(int32_t, block->owner, at->site);
    const uint8_t status = *AT(uint8_t, block->status, at->site);
    if (status == WALL && start && within(block, at->site, 0))
        report(world, COLLOID_IN_SOLID, p->index, 0);
    if (status == WALL || (*owner && copies[*owner - 1].index > p->index)) return;
    *owner = at->copy + 1;
    if (status == FLUID) note(world, block, at->site, at->copy, true);
    if (block->wetting) {
        double d[3], *c = AT(double, block->wetting, at->site);
        from_centre(block, p, p->anchor, at->site, d);
        const bool janus = p->attributes & JANUS && dot(d, d) > 0.0;
        c[0] = p->c;
        c[component_of(block->wetting)] = janus ? -p->h * dot(p->s, d) / sqrt(dot(d, d)) : p->h;
    }
}

/* List the sites that a copy covers, and those that it has left. */
static void outline(colloid_world *world, colloid_block *block, const colloid *p, int n)
{
    span s = span_of(block, p, p->anchor, block->depth);
    const span old = span_of(block, p, p->old_anchor, block->depth);
    EACH_AXIS (a) {
        if (old.lo[a] < s.lo[a]) s.lo[a] = old.lo[a];
        if (old.hi[a] > s.hi[a]) s.hi[a] = old.hi[a];
        if (s.lo[a] >= s.hi[a]) return;
    }
    /* The margin is for the rounding of a centre that has since been wrapped into the box. */
    const double limit = p->a0 * p->a0, old_limit = limit + 1e-9;
    for (int x = s.lo[X]; x < s.hi[X]; x++)
        for (int y = s.lo[Y]; y < s.hi[Y]; y++) {
            double d[3], e[3];
            from_centre(block, p, p->anchor, (int[3]){x, y, 0}, d);
            from_centre(block, p, p->old_anchor, (int[3]){x, y, 0}, e);
            const double now = d[X] * d[X] + d[Y] * d[Y], before = e[X] * e[X] + e[Y] * e[Y];
            if (!reserve(world, &block->painted, sizeof(painted_site), s.hi[Z] - s.lo[Z])) return;
            painted_site *first = block->painted.items, *next = first + block->painted.count;
            for (int z = s.lo[Z]; z < s.hi[Z]; z++) {
                *next = (painted_site){{x, y, z}, n};
                from_centre(block, p, p->anchor, next->site, d);
                from_centre(block, p, p->old_anchor, next->site, e);
                const bool inside = now + d[Z] * d[Z] < limit;
                if (__builtin_expect((before + e[Z] * e[Z] < old_limit) > inside, 0)) {
                    painted_site *left = append(world, &block->left, sizeof *left);
                    if (left) *left = *next;
                }
                next += inside;
            }
            block->painted.count = next - first;
        }
}

/* The particle takes the fluid of a site (`sign` 1), or pays for it (-1). */
static void settle(const colloid_world *world, const colloid_block *block, const colloid *p,
                   colloid_sums *sums, const int site[3], double sign)
{
    double excess = 0.0, momentum[3] = {0}, d[3];
    double phi = block->phi && !block->sets[1] ? *AT(double, block->phi, site) : 0.0;
    for (int q = 0; q < Q; q++) {
        const double f = *population(block, 0, q, site) - weight(q) * world->rho0;
        excess += f;
        EACH_AXIS (a) momentum[a] += sign * f * C[q][a];
        if (block->sets[1]) phi += *population(block, 1, q, site);
    }
    from_centre(block, p, p->anchor, site, d);
    add_at(sums->push, d, momentum);
    sums->mass -= sign * excess;
    if (block->phi) sums->phi += sign * (phi - world->phi0);
}

static void cover(colloid_world *world, colloid_block *block, const colloid *p, colloid_sums *sums,
                  const int site[3])
{
    settle(world, block, p, sums, site, 1.0);
    EACH_AXIS (a) AT(double, block->u, site)[a * component_of(block->u)] = 0.0;
    if (block->spare_phi) *AT(double, block->spare_phi, site) = *AT(double, block->phi, site);
}

/* Sum the owned neighbours of an uncovered site that were fluid, for the rank that owns it. */
static void offer(colloid_world *world, colloid_block *block, const int site[3],
                  const colloid_route *routes, ptrdiff_t route_count)
{
    colloid_refill sum = {0};
    for (int p = 1; p < Q; p++) {
        int next[3];
        step_along(site, p, 1, next);
        if (!within(block, next, 0) || !was_fluid(block, next)) continue;
        sum.weight += weight(p);
        if (block->phi) sum.phi += weight(p) * *AT(double, block->phi, next);
        for (int set = 0; set < sets_of(block); set++)
            for (int q = 0; q < Q; q++) sum.f[set][q] += weight(p) * *population(block, set, q, next);
    }
    for (const colloid_route *r = routes; sum.weight > 0.0 && r < routes + route_count; r++) {
        bool theirs = true;
        EACH_AXIS (a) {
            sum.cell[a] = site[a] + block->origin[a] + r->shift[a];
            theirs &= r->lo[a] <= sum.cell[a] && sum.cell[a] < r->hi[a];
        }
        if (!theirs) continue;
        sum.rank = r->rank;
        colloid_refill *refill = append(world, &block->refills, sizeof sum);
        if (refill) *refill = sum;
        return;
    }
}

static void hold_arrivals(colloid_world *world, colloid_block *block, const int site[3])
{
    for (int p = 1; p < Q; p++) {
        arrival held = {.p = p};
        step_along(site, p, 1, held.site);
        if (!within(block, held.site, 0) || *AT(uint8_t, block->status, held.site) != FLUID) continue;
        for (int set = 0; set < sets_of(block); set++)
            held.value[set] = *population(block, set, p, held.site);
        arrival *kept = append(world, &block->arrivals, sizeof held);
        if (kept) *kept = held;
    }
}

/* Update the link words at and around a changed site. `words` has `layers` of ghosts. */
static void relink(const colloid_block *block, const void *words, int layers, int neighbours,
                   const change *c)
{
    uint32_t own = 0;
    for (int p = 1; p < neighbours; p++) {
        int next[3];
        step_along(c->site, p, -1, next);
        if (within(block, next, layers) && *AT(uint8_t, block->status, next) == FLUID) {
            uint32_t *word = AT(uint32_t, words, next);
            *word = c->covered ? *word | 1u << p : *word & ~(1u << p);
        }
        step_along(c->site, p, 1, next);
        if (within(block, next, block->depth) && *AT(uint8_t, block->status, next)) own |= 1u << p;
    }
    if (within(block, c->site, layers)) *AT(uint32_t, words, c->site) = c->covered ? SOLID : own;
}

static bool on_face_to_keep_clear(const colloid_world *world, const colloid_block *block,
                                  const int site[3])
{
    EACH_AXIS (a) {
        const int cell = site[a] + block->origin[a];
        if (world->keep_clear[a][0] && cell == 0) return true;
        if (world->keep_clear[a][1] && cell == world->size[a] - 1) return true;
    }
    return false;
}

/* Everything is read with the old links, and only then written with the new ones. */
void colloid_remap(colloid_world *world, colloid_block *block, const colloid *copies,
                   colloid_sums *sums, ptrdiff_t count, const colloid_route *routes,
                   ptrdiff_t route_count)
{
    const bool odd = ((const lb_lattice *)block->sets[0])->odd;
    block->painted.count = block->left.count = 0;
    block->changes.count = block->arrivals.count = block->refills.count = 0;
    for (int n = 0; n < count; n++)
        if (!is_subgrid(copies + n)) outline(world, block, copies + n, n);
    EACH_ITEM (painted_site, at, block->painted) paint_site(world, block, copies, at, !sums);
    EACH_ITEM (painted_site, at, block->left)
        if (*AT(uint8_t, block->status, at->site) == PARTICLE && !*AT(int32_t, block->owner, at->site))
            note(world, block, at->site, at->copy, false);

    EACH_ITEM (change, c, block->changes) {
        const bool owned = within(block, c->site, 0);
        if (c->covered) c->copy = *AT(int32_t, block->owner, c->site) - 1;
        if (owned) block->covered += c->covered ? 1 : -1;
        if (owned && on_face_to_keep_clear(world, block, c->site))
            report(world, COLLOID_AT_EDGE, copies[c->copy].index, 0);
        if (!sums || !within(block, c->site, 1)) continue;
        if (c->covered && owned) cover(world, block, copies + c->copy, sums + c->copy, c->site);
        if (!c->covered) offer(world, block, c->site, routes, route_count);
        if (odd) hold_arrivals(world, block, c->site);
    }
    EACH_ITEM (change, c, block->changes)
        *AT(uint8_t, block->status, c->site) = c->covered ? PARTICLE : FLUID;
    EACH_ITEM (change, c, block->changes) {
        relink(block, block->links, 0, Q, c);
        if (block->neighbours) relink(block, block->neighbours, 1, NEIGHBOURS, c);
    }
    EACH_ITEM (arrival, held, block->arrivals)
        for (int set = 0; set < sets_of(block); set++)
            *population(block, set, held->p, held->site) = held->value[set];
}

/* A site with no fluid neighbour moves with the particle, and keeps its phi. */
static colloid_refill made_afresh(const colloid_world *world, const colloid_block *block,
                                  const colloid *p, const int site[3])
{
    colloid_refill fresh = {.weight = 1.0};
    double d[3], u[3];
    from_centre(block, p, p->anchor, site, d);
    surface_velocity(p, d, u);
    for (int q = 0; q < Q; q++) fresh.f[0][q] = weight(q) * world->rho0 + moving_part(q, u);
    if (block->phi) fresh.phi = fresh.f[1][0] = *AT(double, block->phi, site);
    return fresh;
}

void colloid_fill(colloid_world *world, colloid_block *block, const colloid *copies,
                  colloid_sums *sums, const colloid_refill *refills, ptrdiff_t refill_count)
{
    /* For a moment, `owner` leads from an uncovered site to its change. */
    change *changes = block->changes.items;
    EACH_ITEM (change, c, block->changes)
        if (!c->covered) *AT(int32_t, block->owner, c->site) = -1 - (int32_t)(c - changes);
    for (const colloid_refill *part = refills; part < refills + refill_count; part++) {
        int site[3];
        EACH_AXIS (a) site[a] = part->cell[a] - block->origin[a];
        const int32_t mark = *AT(int32_t, block->owner, site);
        if (mark >= 0) continue; /* only after running out of memory */
        colloid_refill *sum = &changes[-1 - mark].gathered;
        sum->weight += part->weight;
        sum->phi += part->phi;
        for (int set = 0; set < 2; set++)
            for (int q = 0; q < Q; q++) sum->f[set][q] += part->f[set][q];
    }
    EACH_ITEM (change, c, block->changes) {
        if (c->covered) continue;
        *AT(int32_t, block->owner, c->site) = 0;
        if (!within(block, c->site, 0)) continue;
        const colloid *p = copies + c->copy;
        const colloid_refill sum =
            c->gathered.weight > 0.0 ? c->gathered : made_afresh(world, block, p, c->site);
        for (int set = 0; set < sets_of(block); set++)
            for (int q = 0; q < Q; q++) *population(block, set, q, c->site) = sum.f[set][q] / sum.weight;
        if (block->spare_phi) *AT(double, block->phi, c->site) = sum.phi / sum.weight;
        settle(world, block, p, sums + c->copy, c->site, -1.0);
    }
}

void colloid_release(colloid_block *block)
{
    colloid_list *lists[] = {&block->refills, &block->exposed,  &block->painted, &block->left,
                             &block->changes, &block->arrivals, &block->surface, &block->link_list};
    for (size_t n = 0; n < sizeof lists / sizeof *lists; n++) {
        free(lists[n]->items);
        *lists[n] = (colloid_list){0};
    }
}
