/* Phase 2: move the nodes, and measure how each zone deforms. */

static const double VELOCITY_CUT = 1e-7;
static const double TINY = 1e-36; /* keeps a quotient finite */

/* Accelerate and move a row of nodes, and clear its forces for the next cycle. */
INLINE void move_nodes(const lulesh_block *b, int64_t k, int64_t j, double dt) {
    /* A node has an eighth of the mass of each zone that it touches: half as many on each side
     * of the mesh that it lies on. The low sides are mirrors, which take the normal force. */
    int64_t y = b->start[Y] + j, z = b->start[Z] + k;
    double row_kick = dt / b->zone_mass * (y == 0 || y == b->edge ? 2 : 1) *
                      (z == 0 || z == b->edge ? 2 : 1);
    for (int64_t i = 0; i <= b->size[X]; i += LANES) {
        real x = counting_from(b->start[X] + i);
        real kick = choose((x == 0) | (x == (double)b->edge), splat(2 * row_kick), splat(row_kick));
        const mask movable[AXES] = {x != 0, splat((double)y) != 0, splat((double)z) != 0};
        EACH(c, AXES) {
            double *force = element(&b->force, k, j, i) + c * b->force.component;
            double *velocity = element(&b->velocity, k, j, i) + c * b->velocity.component;
            double *position = element(&b->position, k, j, i) + c * b->position.component;
            real u = cut(load(velocity) + only(movable[c], kick) * load(force), VELOCITY_CUT);
            store(velocity, u);
            store(position, load(position) + dt * u);
            store(force, splat(0));
        }
    }
}

/* (16 max |A_f|)^2. On a face across axis a, s_a is fixed, so its mean edges are
 * x[s_i] +- x[s_i s_a] and x[s_j] +- x[s_j s_a]. */
INLINE real largest_face(const vector x[MODES]) {
    real largest = splat(0);
    EACH(a, AXES) {
        vector first = x[along(a + 1)], first_change = x[across(a + 2)];
        vector second = x[along(a + 2)], second_change = x[across(a + 1)];
        vector high = cross(plus(first, first_change), plus(second, second_change));
        vector low = cross(minus(first, first_change), minus(second, second_change));
        largest = most(largest, most(dot(high, high), dot(low, low)));
    }
    return largest;
}

/* omega, with the geometry taken half a step back. */
INLINE real divergence(const vector x[MODES], const vector u[MODES], double dt) {
    vector midway[MODES];
    EACH(a, AXES) midway[along(a)] = minus(x[along(a)], times(splat(dt / 2), u[along(a)]));
    real flux = dot(normal(midway, X), u[along(X)]) + dot(normal(midway, Y), u[along(Y)]) +
                dot(normal(midway, Z), u[along(Z)]);
    return flux / dot(normal(midway, X), midway[along(X)]);
}

/* Fill a strip of `motion` and of the gradients. Returns the first zones that are inverted. */
INLINE real measure_zones(const lulesh_block *b, int64_t k, int64_t j, int64_t i, double dt,
                          real inverted) {
    const int count = strip_length(b, i);
    const int64_t component = b->motion.component;
    double *motion = element(&b->motion, k, j, i);
    vector xs[STRIP][MODES], us[STRIP][MODES];
    load_modes(xs, count, &b->position, element(&b->position, k, j, i));
    load_modes(us, count, &b->velocity, element(&b->velocity, k, j, i));

    real inverse[STRIP]; /* 1 / (64 V) */
    mask live[STRIP];
    real numbers = zone_numbers(b, k, j, i), row_end = zone_numbers(b, k, j, b->size[X]);
    const double to_relative = 1 / (64 * b->zone_mass);
    ROLLED for (int s = 0; s < count; s++, numbers += LANES) {
        prefetch(&b->position, AXES, element(&b->position, k + 1, j + 3, i) + s * LANES);
        prefetch(&b->velocity, AXES, element(&b->velocity, k + 1, j + 3, i) + s * LANES);
        prefetch(&b->force, AXES, element(&b->force, k + 1, j + 3, i) + s * LANES);
        const vector *x = xs[s];
        real warping = dot(x[along(X)], warp(x, X)) + dot(x[along(Y)], warp(x, Y)) +
                       dot(x[along(Z)], warp(x, Z));
        real volume = dot(x[along(X)], normal(x, X)) + warping * (1.0 / 3); /* 64 V */
        live[s] = numbers < row_end[0];
        inverse[s] = 1 / (volume + 64 * TINY);
        inverted = note_fault(inverted, live[s] & ~(volume > 0), numbers);
        store(motion + MOTION_VOLUME * component + s * LANES,
              choose(live[s], volume * to_relative, splat(1)));
    }
    double *gradient[AXES];
    EACH(a, AXES) gradient[a] = element(&b->gradient[a], k, j, i);
    ROLLED for (int s = 0; s < count; s++) {
        prefetch(&b->motion, MOTION_COMPONENTS, motion + b->motion.row + s * LANES);
        EACH(a, AXES) {
            prefetch(&b->gradient[a], 1, gradient[a] + b->gradient[a].row + s * LANES);
            /* g_a = N_a . D_a(u) / V, and w_a = min(g_a V / |N_a|, 0). Padding must get a zero
             * gradient, as it doubles as the ghost beyond the free side. */
            vector n = normal(xs[s], a);
            real flux = dot(n, us[s][along(a)]);
            store(gradient[a] + s * LANES, only(live[s], flux * inverse[s]));
            store(motion + (MOTION_JUMP + a) * component + s * LANES,
                  least(flux, splat(0)) / root(16 * dot(n, n) + 4096 * TINY));
        }
        store(motion + MOTION_THINNESS * component + s * LANES,
              largest_face(xs[s]) * (16 * inverse[s] * inverse[s]));
    }
    ROLLED for (int s = 0; s < count; s++) {
        store(motion + MOTION_DIVERGENCE * component + s * LANES,
              only(live[s], divergence(xs[s], us[s], dt)));
    }
    if (b->start[X] + i == 0) gradient[X][-1] = gradient[X][0]; /* the mirror */
    return inverted;
}

static void move_mesh(const lulesh_block *block, planes mine, double dt) {
    const lulesh_block b = *block;
    real inverted = splat(INFINITY);
    /* A row of zones is measured while its nodes are still in the cache. The nodes must be a row
     * ahead, though: a load that straddles two pending stores stalls. */
    for (int64_t k = mine.first; k <= mine.end; k++) {
        const int moves = k < mine.end || k == b.size[Z]; /* or it is the next thread's first */
        for (int64_t j = 0; j <= b.size[Y] + 1; j++) {
            if (moves && j <= b.size[Y]) move_nodes(&b, k, j, dt);
            if (k == mine.first || j < 2) continue;
            for (int64_t i = 0; i < b.size[X]; i += STRIP_ZONES)
                inverted = measure_zones(block, k - 1, j - 2, i, dt, inverted);
        }
        if (k == mine.first) {
#pragma omp barrier
        }
    }
    report(block, FOUND_INVERTED, least_lane(inverted));
}
