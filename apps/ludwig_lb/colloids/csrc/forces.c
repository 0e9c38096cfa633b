/* Forces other than the fluid's: fields, walls, pairs, bonds and angles. */
#include <stdlib.h>

#include "colloid.h"

/* A potential's value and derivative. */
typedef struct {
    double value, slope;
} potential;

static potential unshifted(enum colloid_potential kind, const colloid_law *law, double x)
{
    if (kind == COLLOID_SOFT) {
        const double value = law->epsilon * pow(law->sigma / x, law->nu);
        return (potential){value, -law->nu * value / x};
    }
    if (kind == COLLOID_LENNARD_JONES) {
        const double square = law->sigma * law->sigma / (x * x), sixth = square * square * square;
        return (potential){4.0 * law->epsilon * sixth * (sixth - 1.0),
                           -24.0 * law->epsilon * sixth * (2.0 * sixth - 1.0) / x};
    }
    const double value = law->epsilon * exp(-law->sigma * x) / x;
    return (potential){value, -value * (1.0 / x + law->sigma)};
}

/* Less its tangent at the cut-off. */
static potential shifted(enum colloid_potential kind, const colloid_law *law, double x)
{
    const potential here = unshifted(kind, law, x), cut = unshifted(kind, law, law->cutoff);
    return (potential){here.value - cut.value - (x - law->cutoff) * cut.slope,
                       here.slope - cut.slope};
}

static double sites_covered(const colloid *p)
{
    const int radius = (int)ceil(p->a0);
    double offset[3], sites = 0.0;
    EACH_AXIS (a) offset[a] = p->r[a] - floor(p->r[a]);
    for (int x = -radius; x <= radius; x++)
        for (int y = -radius; y <= radius; y++)
            for (int z = -radius; z <= radius; z++) {
                const double d[3] = {x - offset[0], y - offset[1], z - offset[2]};
                sites += dot(d, d) < p->a0 * p->a0;
            }
    return sites;
}

/* The arguments of colloid_interact. */
typedef struct {
    colloid_world *world;
    const colloid_forces *forces;
    const colloid *copies;
    colloid_sums *sums;
    colloid_survey *survey;
} scene;

static void feel_fields_and_walls(const scene *s, ptrdiff_t n)
{
    colloid_world *world = s->world;
    const colloid *p = s->copies + n;
    const bool pushed = dot(world->site_force, world->site_force) > 0.0 && !is_subgrid(p);
    const double sites = pushed ? sites_covered(p) : 0.0;
    double *external = s->sums[n].external, torque[3];
    cross(p->s, world->magnetic_field, torque);
    EACH_AXIS (a) {
        external[a] += world->gravity[a] + mass_of(world, p) * world->buoyancy[a] +
                       sites * world->site_force[a];
        external[3 + a] += torque[a];
        if (is_subgrid(p)) { /* its drag is explicit */
            const double drag = wall_drag(world, p, a) * p->v[a];
            external[a] -= drag;
            world->wall_momentum[a] += drag;
        }
        for (int side = 0; side < 2 * world->walls[a]; side++) {
            const double h = wall_gap(world, p, a, side);
            const bool repelled = s->forces->wall.cutoff > 0.0 && h < s->forces->wall.cutoff;
            s->survey->wall_gap = fmin(s->survey->wall_gap, h);
            if ((repelled && h <= 0.0) || (s->forces->clearance >= 0.0 && h < s->forces->clearance)) {
                report(world, COLLOID_IN_WALL, p->index, 0);
            } else if (repelled) {
                const potential u = shifted(COLLOID_SOFT, &s->forces->wall, h);
                s->survey->wall_energy += u.value;
                external[a] += side ? u.slope : -u.slope;
                world->wall_momentum[a] -= side ? u.slope : -u.slope;
            }
        }
    }
}

/* Give particle i the force `size` times `direction`, and j the opposite. */
static void pull(const scene *s, ptrdiff_t i, ptrdiff_t j, double size, const double direction[3])
{
    EACH_AXIS (a) {
        s->sums[i].external[a] += size * direction[a];
        s->sums[j].external[a] -= size * direction[a];
    }
}

static void lubricate(const scene *s, ptrdiff_t i, ptrdiff_t j, const double unit[3], double h)
{
    const colloid *p = s->copies + i, *q = s->copies + j;
    const double a = p->ah, b = q->ah, pi_eta = PI * s->world->viscosity;
    double slip[3];
    EACH_AXIS (k) slip[k] = q->v[k] - p->v[k];
    const double parting = dot(slip, unit);
    if (h < s->forces->normal_cutoff) {
        const double friction = 1.5 * pi_eta * a * b * (1.0 / h - 1.0 / s->forces->normal_cutoff);
        pull(s, i, j, friction * parting + agitation(s->world, friction, p->index, q->index, 3), unit);
    }
    if (h < s->forces->tangential_cutoff) {
        const double shape = a * b * (2.0 * a * a + a * b + 2.0 * b * b) / pow(a + b, 3);
        EACH_AXIS (k) slip[k] -= parting * unit[k];
        const double friction = 1.6 * pi_eta * shape * log(s->forces->tangential_cutoff / h);
        pull(s, i, j, friction, slip);
        double kick[3];
        EACH_AXIS (k) kick[k] = agitation(s->world, friction, p->index, q->index, k);
        const double along = dot(kick, unit);
        EACH_AXIS (k) kick[k] -= along * unit[k];
        pull(s, i, j, p->index < q->index ? 1.0 : -1.0, kick);
    }
}

static bool in_adjacent_cells(const colloid *p, const colloid *q, const double cell[3])
{
    EACH_AXIS (a)
        if (fabs(floor((p->r[a] + p->shift[a] - EDGE) / cell[a]) -
                 floor((q->r[a] + q->shift[a] - EDGE) / cell[a])) > 1.0)
            return false;
    return true;
}

/* `d` points from i to j. */
static void feel_pair(const scene *s, ptrdiff_t i, ptrdiff_t j, const double d[3])
{
    const colloid_forces *f = s->forces;
    const colloid *p = s->copies + i, *q = s->copies + j;
    const double r = sqrt(dot(d, d)), h = r - p->ah - q->ah, x = f->pair == COLLOID_SOFT ? h : r;
    const colloid_law *law = f->laws + (f->kinds > 1 ? p->kind * f->kinds + q->kind : 0);
    const bool potent = f->pair != COLLOID_NONE && law->epsilon != 0.0 && x < law->cutoff;
    const double film = fmax(f->normal_cutoff, f->tangential_cutoff);
    const bool lubricated = film > 0.0 && h < film;
    if (s->survey->cell[0] > 0.0 && h < s->survey->pair_gap && in_adjacent_cells(p, q, s->survey->cell))
        s->survey->pair_gap = h;
    if ((potent && x <= 0.0) || (lubricated && h <= 0.0) || (f->clearance >= 0.0 && h < f->clearance)) {
        report(s->world, COLLOID_OVERLAP, p->index, q->index);
        return;
    }
    const double unit[3] = {d[0] / r, d[1] / r, d[2] / r};
    if (lubricated) lubricate(s, i, j, unit, h);
    if (potent) {
        const potential u = shifted(f->pair, law, x);
        s->survey->pair_energy += u.value;
        pull(s, i, j, u.slope, unit);
    }
}

/* The nearest copy of a bonded partner found so far. */
typedef struct {
    ptrdiff_t at;
    double d[3], square;
} partner;

static void feel_bonds(const scene *s, ptrdiff_t i, const partner partners[2])
{
    const colloid_forces *f = s->forces;
    const colloid *p = s->copies + i;
    colloid_survey *survey = s->survey;
    for (int b = 0; b < p->nbonds; b++) {
        if (partners[b].at < 0) {
            report(s->world, COLLOID_BROKEN_BOND, p->index, p->bond[b]);
            return;
        }
        const colloid *q = s->copies + partners[b].at;
        if (!(q->nbonds > 0 && q->bond[0] == p->index) && !(q->nbonds > 1 && q->bond[1] == p->index))
            report(s->world, COLLOID_ONE_SIDED_BOND, p->index, q->index);
        if (p->index > q->index) continue;
        const double slack = 1.0 - partners[b].square / (f->bond_r0 * f->bond_r0);
        pull(s, i, partners[b].at, f->bond_k / slack, partners[b].d);
        survey->bond_energy -= 0.5 * f->bond_k * f->bond_r0 * f->bond_r0 * log(slack);
        survey->bond_min = fmin(survey->bond_min, sqrt(partners[b].square));
        survey->bond_max = fmax(survey->bond_max, sqrt(partners[b].square));
    }
    if (!p->nangles || p->nbonds < 2) return;
    /* The potential k cos(theta) has the gradient k (d' / |d||d'| - d cos(theta) / |d|^2) in d. */
    const double lengths = sqrt(partners[0].square * partners[1].square);
    const double cosine = dot(partners[0].d, partners[1].d) / lengths;
    for (int b = 0; b < 2; b++) {
        pull(s, i, partners[b].at, f->angle_k / lengths, partners[1 - b].d);
        pull(s, i, partners[b].at, -f->angle_k * cosine / partners[b].square, partners[b].d);
    }
    survey->angle_energy += f->angle_k * cosine;
    survey->cosine_min = fmin(survey->cosine_min, cosine);
    survey->cosine_max = fmax(survey->cosine_max, cosine);
}

/* A cell list: the copies in cell c are members[starts[c]] up to members[starts[c + 1]]. */
typedef struct {
    double corner[3], side;
    ptrdiff_t shape[3], *starts, *members;
} cells;

static ptrdiff_t cell_along(const cells *list, const colloid *p, int a)
{
    return (ptrdiff_t)((p->r[a] + p->shift[a] - list->corner[a]) / list->side);
}

static ptrdiff_t cell_of(const cells *list, const colloid *p)
{
    ptrdiff_t cell = 0;
    EACH_AXIS (a) cell = cell * list->shape[a] + cell_along(list, p, a);
    return cell;
}

static bool sort_into_cells(cells *list, const colloid *copies, ptrdiff_t count, double range)
{
    double span[3], volume = 1.0;
    EACH_AXIS (a) {
        double low = INFINITY, high = -INFINITY;
        for (ptrdiff_t n = 0; n < count; n++) {
            const double x = copies[n].r[a] + copies[n].shift[a];
            low = x < low ? x : low;
            high = x > high ? x : high;
        }
        list->corner[a] = low;
        span[a] = high - low;
        volume *= span[a] + range;
    }
    list->side = fmax(range, cbrt(volume / (4.0 * count))); /* a dilute system needs few cells */
    ptrdiff_t total = 1;
    EACH_AXIS (a) total *= list->shape[a] = (ptrdiff_t)(span[a] / list->side) + 1;
    if (!(list->starts = calloc(total + 1 + count, sizeof *list->starts))) return false;
    list->members = list->starts + total + 1;
    for (ptrdiff_t n = 0; n < count; n++) list->starts[cell_of(list, copies + n)]++;
    for (ptrdiff_t c = 0; c < total; c++) list->starts[c + 1] += list->starts[c];
    for (ptrdiff_t n = count; n--;) list->members[--list->starts[cell_of(list, copies + n)]] = n;
    return true;
}

/* Each pair is worked out once: where the particle with the lower index is at home. */
static void feel_neighbours(const scene *s, const cells *list, ptrdiff_t i)
{
    const colloid *p = s->copies + i;
    const double longest = s->forces->bond_r0 * s->forces->bond_r0;
    partner partners[2] = {{.at = -1, .square = longest}, {.at = -1, .square = longest}};
    ptrdiff_t lo[3], hi[3];
    EACH_AXIS (a) {
        const ptrdiff_t cell = cell_along(list, p, a);
        lo[a] = cell - (cell > 0);
        hi[a] = cell + 1 + (cell + 1 < list->shape[a]);
    }
    for (ptrdiff_t x = lo[0]; x < hi[0]; x++)
        for (ptrdiff_t y = lo[1]; y < hi[1]; y++) {
            const ptrdiff_t *row = list->starts + (x * list->shape[1] + y) * list->shape[2];
            for (ptrdiff_t member = row[lo[2]]; member < row[hi[2]]; member++) {
                const ptrdiff_t j = list->members[member];
                const colloid *q = s->copies + j;
                double d[3];
                EACH_AXIS (a) d[a] = q->r[a] - p->r[a] + (q->shift[a] - p->shift[a]);
                const double square = dot(d, d);
                if (square > s->forces->range * s->forces->range) continue;
                if (p->index < q->index) feel_pair(s, i, j, d);
                for (int b = 0; b < p->nbonds; b++)
                    if (q->index == p->bond[b] && square < partners[b].square)
                        partners[b] = (partner){j, {d[0], d[1], d[2]}, square};
            }
        }
    if (longest > 0.0) feel_bonds(s, i, partners);
}

void colloid_interact(colloid_world *world, const colloid_forces *forces, const colloid *copies,
                      colloid_sums *sums, ptrdiff_t count, colloid_survey *survey)
{
    const scene s = {world, forces, copies, sums, survey};
    cells list = {0};
    if (count && forces->range > 0.0 && !sort_into_cells(&list, copies, count, forces->range))
        report(world, COLLOID_NO_MEMORY, 0, 0);
    for (ptrdiff_t n = 0; n < count; n++) {
        if (!copies[n].home) continue;
        feel_fields_and_walls(&s, n);
        if (list.starts) feel_neighbours(&s, &list, n);
    }
    free(list.starts);
}
