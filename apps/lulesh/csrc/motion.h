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

/* Fill a row of `motion` and of the gradients. */
INLINE real measure_zones(const lulesh_block *b, int64_t k, int64_t j, double dt, real inverted) {
    for (int64_t i = 0; i < b->size[X]; i += LANES) {
        double *motion = element(&b->motion, k, j, i);
        mask live = in_block(b, i);
        vector x[MODES], u[MODES];
        load_modes(x, &b->position, element(&b->position, k, j, i));
        real warping = dot(x[along(X)], warp(x, X)) + dot(x[along(Y)], warp(x, Y)) +
                       dot(x[along(Z)], warp(x, Z));
        real volume = dot(x[along(X)], normal(x, X)) + warping * (1.0 / 3); /* 64 V */
        real inverse = 1 / (volume + 64 * TINY);
        inverted = note_fault(inverted, live & ~(volume > 0), zone_numbers(b, k, j, i));
        store(motion + MOTION_VOLUME * b->motion.component,
              choose(live, volume * (1 / (64 * b->zone_mass)), splat(1)));
        store(motion + MOTION_THINNESS * b->motion.component,
              largest_face(x) * (16 * inverse * inverse));

        load_modes(u, &b->velocity, element(&b->velocity, k, j, i));
        EACH(a, AXES) {
            /* g_a = N_a . D_a(u) / V, and w_a = min(g_a V / |N_a|, 0). Padding must get a zero
             * gradient, as it doubles as the ghost beyond the free side. */
            vector n = normal(x, a);
            real flux = dot(n, u[along(a)]);
            store(element(&b->gradient[a], k, j, i), only(live, flux * inverse));
            store(motion + (MOTION_JUMP + a) * b->motion.component,
                  least(flux, splat(0)) / root(16 * dot(n, n) + 4096 * TINY));
        }
        store(motion + MOTION_DIVERGENCE * b->motion.component, only(live, divergence(x, u, dt)));
    }
    if (b->start[X] == 0) {
        double *mirrored = element(&b->gradient[X], k, j, 0);
        mirrored[-1] = mirrored[0];
    }
    return inverted;
}

static void move_mesh(const lulesh_block *block, double dt) {
    const lulesh_block b = *block;
    real inverted = splat(INFINITY);
    /* A row of zones is measured while its nodes are still in the cache. Stores must be a row
     * ahead, though: a load that straddles two pending stores stalls. */
    for (int64_t k = 0; k <= b.size[Z]; k++) {
        for (int64_t j = 0; j <= b.size[Y] + 1; j++) {
            if (j <= b.size[Y]) move_nodes(&b, k, j, dt);
            if (k > 0 && j > 1) inverted = measure_zones(&b, k - 1, j - 2, dt, inverted);
        }
    }
    b.found[FOUND_INVERTED] = least_lane(inverted);
}
