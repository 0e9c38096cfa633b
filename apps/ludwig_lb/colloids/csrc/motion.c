/* Moving particles, copying them to the blocks that they touch, and their equation of motion. */
#include "colloid.h"

static const double LONGEST_MOVE = 0.8; /* in a step, on each axis */

void colloid_move(colloid_world *world, colloid *particles, ptrdiff_t count, int rebuild)
{
    for (colloid *p = particles; p < particles + count; p++)
        EACH_AXIS (a) {
            p->r[a] += p->shift[a];
            p->anchor[a] += p->shift[a];
            p->shift[a] = 0;
            const double r = p->r[a] + (p->fixed_r || p->fixed_r_axis[a] ? 0.0 : p->dr[a]);
            if (!(fabs(r - p->r[a]) <= LONGEST_MOVE))
                report(world, COLLOID_TOO_FAST, p->index, 0);
            else if (fabs(r - p->anchor[a]) > world->drift)
                report(world, COLLOID_DRIFTED, p->index, 0);
            else if (!world->periodic[a] && (r < EDGE || r >= EDGE + world->size[a]))
                report(world, COLLOID_ESCAPED, p->index, 0);
            else
                p->r[a] = r;
            p->old_anchor[a] = p->anchor[a];
            if (rebuild || is_subgrid(p)) p->anchor[a] = p->r[a];
        }
}

static inline bool within_reach(const colloid *p, const colloid_route *route, double reach)
{
    EACH_AXIS (a) {
        const double x = p->r[a] - EDGE + p->shift[a] + route->shift[a];
        if (x < route->lo[a] - reach || x > route->hi[a] + reach) return false;
    }
    return true;
}

ptrdiff_t colloid_copy(const colloid *particles, ptrdiff_t count, const colloid_route *routes,
                       ptrdiff_t route_count, double reach, colloid *copies, int64_t *sources,
                       int64_t *ends, ptrdiff_t capacity)
{
    ptrdiff_t made = 0;
    for (const colloid_route *route = routes; route < routes + route_count; route++) {
        for (ptrdiff_t n = 0; n < count; n++) {
            if (!within_reach(particles + n, route, reach) || made++ >= capacity) continue;
            colloid *copy = copies + made - 1;
            *copy = particles[n];
            sources[made - 1] = n;
            copy->home = true;
            EACH_AXIS (a) {
                copy->shift[a] += route->shift[a];
                /* In whole numbers, so that a centre on a boundary has exactly one home. */
                const double cell = floor(copy->r[a] - EDGE) + copy->shift[a];
                copy->home &= route->lo[a] <= cell && cell < route->hi[a];
            }
        }
        *ends++ = made;
    }
    return made;
}

void colloid_add(const colloid_sums *parts, const int64_t *sources, ptrdiff_t count,
                 colloid_sums *totals)
{
    enum { NUMBERS = sizeof *parts / sizeof(double) };
    for (ptrdiff_t n = 0; n < count; n++) {
        const double *restrict part = (const double *)(parts + n);
        double *restrict total = (double *)(totals + sources[n]);
        for (int k = 0; k < NUMBERS; k++) total[k] += part[k];
    }
}

/* Solve a x = b in place. The matrix is symmetric and positive definite, so needs no pivoting. */
static void solve(double a[MOTIONS][MOTIONS], double b[MOTIONS])
{
    for (int k = 0; k < MOTIONS; k++)
        for (int i = k + 1; i < MOTIONS; i++) {
            const double factor = a[k][i] / a[k][k];
            for (int j = i; j < MOTIONS; j++) a[i][j] -= factor * a[k][j];
            b[i] -= factor * b[k];
        }
    for (int i = MOTIONS - 1; i >= 0; i--) {
        for (int j = i + 1; j < MOTIONS; j++) b[i] -= a[i][j] * b[j];
        b[i] /= a[i][i];
    }
}

/* Make the upper triangle's system give `value` for x[k], and the rest what follows from that. */
static void hold(double a[MOTIONS][MOTIONS], double b[MOTIONS], int k, double value)
{
    for (int i = 0; i < MOTIONS; i++) {
        double *entry = i < k ? &a[i][k] : &a[k][i];
        b[i] -= *entry * value;
        *entry = i == k;
    }
    b[k] = value;
}

/* Turn `v` by the angle |w| about w (Rodrigues' formula). */
static void turn(double v[3], const double w[3])
{
    const double angle = sqrt(dot(w, w));
    if (angle == 0.0 || dot(v, v) == 0.0) return;
    const double axis[3] = {w[0] / angle, w[1] / angle, w[2] / angle}, along = dot(v, axis);
    const double cosine = cos(angle), sine = sin(angle);
    double across[3];
    cross(axis, v, across);
    EACH_AXIS (a) v[a] = cosine * v[a] + sine * across[a] + (1.0 - cosine) * along * axis[a];
}

/* (M + Z) V_new = M V + forces, where Z = 6 rho0 sum w (q - mean q)(q - mean q)^T is the friction
 * of the links. The mass that the links must take back, each its share w / W, pushes too. */
static void accelerate(colloid_world *world, colloid *p, const colloid_sums *sums)
{
    const double mass = mass_of(world, p), inertia = 0.4 * mass * p->a0 * p->a0;
    const double share = sums->w > 0.0 ? 1.0 / sums->w : 0.0;
    double friction[MOTIONS][MOTIONS], matrix[MOTIONS][MOTIONS], next[MOTIONS], lubrication[3];
    for (int i = 0, entry = 0; i < MOTIONS; i++) {
        for (int j = i; j < MOTIONS; j++)
            matrix[i][j] = friction[i][j] = friction[j][i] =
                6.0 * world->rho0 * (sums->wqq[entry++] - share * sums->wq[i] * sums->wq[j]);
        if (i < 3) lubrication[i] = wall_drag(world, p, i);
        matrix[i][i] += i < 3 ? mass + lubrication[i] : inertia;
        next[i] = (i < 3 ? mass * p->v[i] : inertia * p->w[i - 3]) + sums->external[i] +
                  sums->push[i] - share * (sums->mass + sums->slip_mass) * sums->wq[i];
    }
    double kick[3] = {0}; /* from the walls; Ludwig has their friction without its noise */
    if (!world->match_ludwig)
        EACH_AXIS (a) next[a] += kick[a] = agitation(world, lubrication[a], p->index, p->index, a);
    /* Ludwig solves as if nothing were held, so the free motions answer to ones that never occur. */
    if (!world->match_ludwig)
        EACH_AXIS (a) {
            if (p->fixed_v || p->fixed_v_axis[a]) hold(matrix, next, a, p->v[a]);
            if (p->fixed_w) hold(matrix, next, 3 + a, p->w[a]);
        }
    solve(matrix, next);

    EACH_AXIS (a) {
        p->old_v[a] = p->v[a];
        if (!p->fixed_r_axis[a]) p->dr[a] = 0.5 * (p->v[a] + next[a]);
        if (!p->fixed_v_axis[a]) p->v[a] = next[a];
        if (!p->fixed_w) p->w[a] = next[3 + a];
        if (p->home) world->wall_momentum[a] += lubrication[a] * p->v[a] - kick[a];
    }
    if (!p->fixed_s) {
        turn(p->m, next + 3);
        turn(p->s, next + 3);
    }
    EACH_AXIS (a)
        p->drag[a] = sums->push[a] - share * sums->mass * sums->wq[a] - dot(friction[a], p->v) -
                     dot(friction[a] + 3, p->w);
    p->faces = sums->faces;
    p->fluid_faces = sums->fluid_faces;
}

void colloid_accelerate(colloid_world *world, colloid *copies, const colloid_sums *sums,
                        ptrdiff_t count)
{
    for (ptrdiff_t n = 0; n < count; n++)
        if (is_subgrid(copies + n))
            colloid_drift(world, copies + n, sums + n);
        else
            accelerate(world, copies + n, sums + n);
}
