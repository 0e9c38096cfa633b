/* Phase 1: each zone's stress and hourglass forces, added to its nodes. */

static const double HOURGLASS_STIFFNESS = 0.03;

/* The force on corner n is the sum of f[m] times n's signs in mode m.
 *
 * With G = dV/dx, the hourglass force is -k sum_m Gamma_m H_m, where for each pattern m
 *     Gamma_m = gamma_m - G . x[m] / W    and    H_m = sum over corners of Gamma_m u. */
INLINE void zone_forces(vector f[MODES], const vector x[MODES], const vector u[MODES],
                        real stress, real stiffness, real inverse_volume) {
    vector slope[TWIST]; /* G / W, mode by mode; V does not depend on the twist */
    real scale = inverse_volume * (1.0 / 64), third = scale * (1.0 / 3);
    EACH(a, AXES) {
        vector flat = normal(x, a), warped = warp(x, a);
        f[along(a)] = times(stress * (1.0 / 64), plus(flat, warped));
        slope[along(a)] = plus(times(scale, flat), times(third, warped));
        slope[across(a)] = times(third, plus(cross(x[across(a + 2)], x[along(a + 1)]),
                                             cross(x[along(a + 2)], x[across(a + 1)])));
    }
    EACH(c, AXES) {
        vector gradient = times(u[1].at[c], slope[1]); /* of velocity component c */
        EACH(m, TWIST) {
            if (m > 1) gradient = plus(gradient, times(u[m].at[c], slope[m]));
        }
        vector moment;
        EACH(pattern, 4) {
            int m = hourglass(pattern);
            real resistance = stiffness * (dot(x[m], gradient) - u[m].at[c]);
            vector term = times(resistance, x[m]);
            moment = pattern ? plus(moment, term) : term;
            f[m].at[c] = resistance;
        }
        EACH(m, TWIST) {
            if (m > 0) EACH(d, AXES) f[m].at[c] -= slope[m].at[d] * moment.at[d];
        }
    }
}

/* Add a strip's forces to its nodes. What a zone gives to its high-x side moves up a lane; the
 * last lane waits in `carry` for the next vector. Lanes of padding have no force.
 * Only the planes of nodes that `sides` names, the one below and the one above, are touched. */
static void deposit(const lulesh_array *force, double *corner, vector (*restrict f)[MODES],
                    int count, vector *restrict carry, const int sides[2]) {
    for (int c = 0; c < AXES; c++, corner += force->component) {
        double *rows[4] = {corner, corner + force->row, corner + force->plane,
                           corner + force->plane + force->row};
        const int wanted[2] = {sides[0], sides[1]};
        real before[4];
        EACH(m, 4) before[m] = carry[m].at[c];
        ROLLED for (int64_t s = 0; s < count; s++) {
            real node[4]; /* modes in y and z */
            EACH(m, 4) {
                real even = f[s][2 * m].at[c], odd = f[s][2 * m + 1].at[c];
                real low = m ? even - odd : -odd, high = m ? even + odd : odd;
                node[m] = low + lower_neighbours(before[m], high);
                before[m] = high;
            }
            EACH(axis, 2) EACH(n, 4) {
                if (n & along(axis)) {
                    real even = node[n ^ along(axis)], odd = node[n];
                    node[n ^ along(axis)] = even - odd;
                    node[n] = even + odd;
                }
            }
            EACH(n, 4) {
                double *at = rows[n] + s * LANES;
                if (wanted[n / 2]) store(at, load(at) + node[n]);
            }
        }
        EACH(m, 4) carry[m].at[c] = before[m];
    }
}

/* The forces of a strip of zones, in modes. Returns the first zones that are tangled. */
INLINE real strip_forces(vector f[][MODES], const lulesh_block *b, int64_t k, int64_t j, int64_t i,
                         double hourglass_factor, real tangled) {
    const int count = strip_length(b, i);
    const int64_t component = b->gas.component;
    const double *gas = element(&b->gas, k, j, i);
    real stress[STRIP], stiffness[STRIP], inverse_volume[STRIP];
    ROLLED for (int s = 0; s < count; s++, gas += LANES) {
        real v = load(gas + GAS_VOLUME * component);
        stress[s] = load(gas + GAS_PRESSURE * component) + load(gas + GAS_VISCOSITY * component);
        stiffness[s] = hourglass_factor * load(gas + GAS_SOUND * component) * inverse_cube_root(v);
        inverse_volume[s] = 1 / (b->zone_mass * v);
    }
    vector x[STRIP][MODES], u[STRIP][MODES];
    load_modes(x, count, &b->position, element(&b->position, k, j, i));
    load_modes(u, count, &b->velocity, element(&b->velocity, k, j, i));
    real numbers = zone_numbers(b, k, j, i), row_end = zone_numbers(b, k, j, b->size[X]);
    ROLLED for (int s = 0; s < count; s++, numbers += LANES) {
        prefetch(&b->gas, GAS_COMPONENTS, element(&b->gas, k, j + 1, i) + s * LANES);
        prefetch(&b->position, AXES, element(&b->position, k + 1, j + 2, i) + s * LANES);
        prefetch(&b->velocity, AXES, element(&b->velocity, k + 1, j + 2, i) + s * LANES);
        prefetch(&b->force, AXES, element(&b->force, k + 1, j + 2, i) + s * LANES);
        mask upright = dot(x[s][along(X)], normal(x[s], X)) > 0;
        tangled = note_fault(tangled, (numbers < row_end[0]) & ~upright, numbers);
        zone_forces(f[s], x[s], u[s], stress[s], stiffness[s], inverse_volume[s]);
    }
    mask live = in_block(b, i + (count - 1) * LANES);
    for (int m = 1; m < MODES; m++) {
        EACH(c, AXES) f[count - 1][m].at[c] = only(live, f[count - 1][m].at[c]);
    }
    return tangled;
}

/* A thread sums the forces on the nodes below each of its planes, so it also works out the plane of
 * zones under its first. The top plane of nodes goes with the top plane of zones. */
static void add_forces(const lulesh_block *b, planes mine) {
    /* 0.03 V0 W^(-1/3), but for the factor v^(-1/3) */
    const double hourglass_factor = HOURGLASS_STIFFNESS * b->zone_mass / cbrt(b->zone_mass);
    real tangled = splat(INFINITY);
    for (int64_t k = mine.first - (mine.first > 0); k < mine.end; k++) {
        const int sides[2] = {k >= mine.first, k + 1 < mine.end || mine.end == b->size[Z]};
        for (int64_t j = 0; j < b->size[Y]; j++) {
            vector carry[4] = {0}, f[STRIP + 1][MODES];
            for (int64_t i = 0; i < b->size[X]; i += STRIP_ZONES) {
                int count = strip_length(b, i);
                tangled = strip_forces(f, b, k, j, i, hourglass_factor, tangled);
                if (i + count * LANES == b->size[X]) { /* the last node starts a new vector */
                    EACH(m, MODES) f[count][m] = (vector){0};
                    count++;
                }
                deposit(&b->force, element(&b->force, k, j, i), f, count, carry, sides);
            }
        }
    }
    report(b, FOUND_TANGLED, least_lane(tangled));
}
