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

/* Add a vector of zones' forces to the nodes at their low-x side. What belongs to the high-x side
 * moves up a lane, and its last lane waits in `carry` for the next vector. */
INLINE void deposit(const lulesh_array *force, double *corner, const vector f[MODES], mask live,
                    vector carry[4]) {
    EACH(c, AXES) {
        real node[4]; /* modes in y and z */
        EACH(m, 4) {
            real even = m ? f[2 * m].at[c] : splat(0), odd = f[2 * m + 1].at[c];
            real high = only(live, even + odd);
            node[m] = only(live, even - odd) + lower_neighbours(carry[m].at[c], high);
            carry[m].at[c] = high;
        }
        EACH(axis, 2) EACH(n, 4) {
            if (n & along(axis)) {
                real even = node[n ^ along(axis)], odd = node[n];
                node[n ^ along(axis)] = even - odd;
                node[n] = even + odd;
            }
        }
        EACH(n, 4) {
            double *to = corner + c * force->component + n / 2 * force->plane + n % 2 * force->row;
            store(to, load(to) + node[n]);
        }
    }
}

static void add_forces(const lulesh_block *block) {
    const lulesh_block b = *block;
    const double stiffness = HOURGLASS_STIFFNESS * b.zone_mass / cbrt(b.zone_mass);
    real tangled = splat(INFINITY);
    for (int64_t k = 0; k < b.size[Z]; k++) {
        for (int64_t j = 0; j < b.size[Y]; j++) {
            vector carry[4] = {0};
            int64_t i = 0;
            for (; i < b.size[X]; i += LANES) {
                const double *gas = element(&b.gas, k, j, i);
                real v = load(gas + GAS_VOLUME * b.gas.component);
                real sound = load(gas + GAS_SOUND * b.gas.component);
                real stress = load(gas + GAS_PRESSURE * b.gas.component) +
                              load(gas + GAS_VISCOSITY * b.gas.component);
                mask live = in_block(&b, i);
                vector x[MODES], u[MODES], f[MODES];
                load_modes(x, &b.position, element(&b.position, k, j, i));
                load_modes(u, &b.velocity, element(&b.velocity, k, j, i));
                mask upright = dot(x[along(X)], normal(x, X)) > 0;
                tangled = note_fault(tangled, live & ~upright, zone_numbers(&b, k, j, i));
                zone_forces(f, x, u, stress, stiffness * sound * inverse_cube_root(v),
                            1 / (b.zone_mass * v));
                deposit(&b.force, element(&b.force, k, j, i), f, live, carry);
            }
            if (i == b.size[X]) { /* the row's last node starts a vector of its own */
                const vector none[MODES] = {0};
                deposit(&b.force, element(&b.force, k, j, i), none, (mask){0}, carry);
            }
        }
    }
    b.found[FOUND_TANGLED] = least_lane(tangled);
}
