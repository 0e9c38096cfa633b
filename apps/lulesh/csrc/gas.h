/* Phase 3: artificial viscosity, the equation of state, and the limits on the next step.
 *
 * The equation of state is a chain of three square roots. One vector at a time would leave the
 * processor waiting, so each link of the chain runs over a batch of vectors. */

enum { BATCH = 24 };

static const double GAMMA_MINUS_ONE = 2.0 / 3;
static const double LINEAR_VISCOSITY = 0.5, QUADRATIC_VISCOSITY = 2.0 / 3;
static const double GAS_CUT = 1e-7; /* of e, p and q */
static const double VOLUME_CUT = 1e-10;
static const double LEAST_ENERGY = -1e15, LEAST_VOLUME = 1e-9, MOST_VOLUME = 1e9;
static const double LEAST_SOUND = 3.333333e-19, LEAST_SOUND_SQUARED = 1.111111e-37;
static const double COURANT_VISCOSITY = 256, MOST_VOLUME_CHANGE = 0.1, NO_LIMIT = 1e20;

/* A vector of zones on its way through the equation of state. */
typedef struct {
    real old_energy, old_stress; /* e and s = p + q */
    real volume, change;         /* v' and v' - v */
    real half_volume;            /* v' - change / 2 */
    real linear, quadratic;      /* q_l and q_q; zero where the zone expands */
    real compressible;           /* gamma - 1, or zero at the upper bound on v' */
    real half_stress, full_stress, stiffness; /* s_1, s_2 and p / e */
    real energy, pressure, viscosity, sound;
    int64_t repeats;
    double *gas;
    const double *motion;
} parcel;

INLINE real pressure_of(real energy, real stiffness) {
    real pressure = stiffness * energy;
    return only(pressure >= GAS_CUT, pressure);
}

INLINE real sound_of(real energy, real pressure, real volume) {
    real squared = GAMMA_MINUS_ONE * (energy + volume * pressure);
    mask silent = squared <= LEAST_SOUND_SQUARED;
    return most(only(~silent, root(magnitude(squared))), splat(LEAST_SOUND));
}

INLINE real stress_of(const parcel *z, real energy, real stiffness, real volume) {
    real pressure = pressure_of(energy, stiffness);
    return pressure + z->quadratic + z->linear * sound_of(energy, pressure, volume);
}

INLINE void predict_half_step(parcel *z) {
    z->energy = most(z->old_energy - 0.5 * z->change * z->old_stress, splat(LEAST_ENERGY));
    z->half_stress = stress_of(z, z->energy, z->compressible / z->half_volume, z->half_volume);
    z->stiffness = z->compressible / z->volume;
}

INLINE void predict_full_step(parcel *z) {
    real work = z->change * (1.5 * z->old_stress - 2 * z->half_stress);
    z->energy = most(cut(z->energy + work, GAS_CUT), splat(LEAST_ENERGY));
    z->full_stress = stress_of(z, z->energy, z->stiffness, z->volume);
}

INLINE void correct(parcel *z) {
    real work = z->change * (1.0 / 6) * (7 * z->old_stress - 8 * z->half_stress + z->full_stress);
    z->energy = most(cut(z->energy - work, GAS_CUT), splat(LEAST_ENERGY));
    z->pressure = pressure_of(z->energy, z->stiffness);
    z->sound = sound_of(z->energy, z->pressure, z->volume);
    z->viscosity = cut(z->sound * z->linear + z->quadratic, GAS_CUT);
}

/* Evaluate each parcel, from the same inputs, as often as its regions ask. */
static void evaluate(parcel *batch, int count) {
    parcel *due[BATCH];
    for (int n = 0; n < count; n++) due[n] = &batch[n];
    for (int64_t done = 1; count > 0; done++) {
        for (int n = 0; n < count; n++) predict_half_step(due[n]);
        for (int n = 0; n < count; n++) predict_full_step(due[n]);
        int left = 0;
        for (int n = 0; n < count; n++) {
            correct(due[n]);
            due[left] = due[n];
            left += due[n]->repeats > done;
        }
        count = left;
        /* The repeats are the benchmark's load: no compiler may prove them redundant. */
        __asm__ volatile("" : : "r"(batch) : "memory");
    }
}

/* Cost never falls with the region's number, and a vector costs as much as its dearest zone. */
INLINE int64_t repeats_of(const lulesh_block *b, int64_t k, int64_t j, int64_t i) {
    const int32_t *region =
        (const int32_t *)b->region.first + k * b->region.plane + j * b->region.row + i;
    int32_t top = 0;
    EACH(lane, LANES) top = region[lane] > top ? region[lane] : top;
    int64_t repeats = top >= b->first_costly ? b->costly_repeats : 1;
    return top >= b->first_costliest ? b->costliest_repeats : repeats;
}

/* The monotonic limiter phi along one axis: 1 where the flow is smooth, 0 at a shock. */
INLINE real limiter(const double *gradient, int64_t down, int64_t up) {
    real inverse = 1 / (load(gradient) + TINY);
    real lower = load(gradient - down) * inverse, upper = load(gradient + up) * inverse;
    real phi = least(0.5 * (lower + upper), 2 * least(lower, upper));
    return least(most(phi, splat(0)), splat(1));
}

/* Gather the inputs of the equation of state, and store the new volume. */
INLINE void prepare(parcel *z, const lulesh_block *b, int64_t k, int64_t j, int64_t i) {
    double *gas = z->gas = element(&b->gas, k, j, i);
    const double *motion = z->motion = element(&b->motion, k, j, i);
    prefetch(&b->gas, GAS_COMPONENTS, gas + 2 * b->gas.row);
    prefetch(&b->motion, MOTION_COMPONENTS, motion + 2 * b->motion.row);
    z->repeats = repeats_of(b, k, j, i);

    /* Beyond a mirror lies the zone itself. Along x, the ghost holds that value. */
    const int64_t up[AXES] = {1, b->gradient[Y].row, b->gradient[Z].plane};
    const int64_t down[AXES] = {1, b->start[Y] + j ? up[Y] : 0, b->start[Z] + k ? up[Z] : 0};
    real linear = splat(0), quadratic = splat(0);
    EACH(a, AXES) {
        real phi = limiter(element(&b->gradient[a], k, j, i), down[a], up[a]);
        real jump = load(motion + (MOTION_JUMP + a) * b->motion.component);
        linear += jump * (1 - phi);
        quadratic += jump * jump * (1 - phi * phi);
    }
    real volume = load(motion + MOTION_VOLUME * b->motion.component);
    z->change = volume - load(gas + GAS_VOLUME * b->gas.component);
    mask squeezed = (load(motion + MOTION_DIVERGENCE * b->motion.component) <= 0) & (z->change <= 0);
    real density = only(squeezed, 1 / volume);
    z->linear = -LINEAR_VISCOSITY * density * linear;
    z->quadratic = QUADRATIC_VISCOSITY * density * quadratic;

    mask gaseous = volume < MOST_VOLUME;
    z->volume = least(most(volume, splat(LEAST_VOLUME)), splat(MOST_VOLUME));
    z->half_volume = z->volume - only(gaseous & (volume > LEAST_VOLUME), 0.5 * z->change);
    z->compressible = only(gaseous, splat(GAMMA_MINUS_ONE));
    z->old_energy = load(gas + GAS_ENERGY * b->gas.component);
    z->old_stress = only(gaseous, load(gas + GAS_PRESSURE * b->gas.component)) +
                    load(gas + GAS_VISCOSITY * b->gas.component);
    store(gas + GAS_VOLUME * b->gas.component,
          choose(magnitude(volume - 1) < VOLUME_CUT, splat(1), volume));
}

/* The fastest rates so far, over the zones that move: |omega| and 1 / t_c^2. */
typedef struct {
    real swelling, signal;
} rates;

static void finish_batch(const lulesh_block *b, parcel *batch, int count, rates *fastest) {
    evaluate(batch, count);
    for (const parcel *z = batch; z < batch + count; z++) {
        store(z->gas + GAS_ENERGY * b->gas.component, z->energy);
        store(z->gas + GAS_PRESSURE * b->gas.component, z->pressure);
        store(z->gas + GAS_VISCOSITY * b->gas.component, z->viscosity);
        store(z->gas + GAS_SOUND * b->gas.component, z->sound);
        real omega = load(z->motion + MOTION_DIVERGENCE * b->motion.component);
        real thinness = load(z->motion + MOTION_THINNESS * b->motion.component);
        real closing = least(omega, splat(0));
        real signal = z->sound * z->sound * thinness + COURANT_VISCOSITY * closing * closing;
        fastest->signal = most(fastest->signal, only(omega != 0, signal));
        fastest->swelling = most(fastest->swelling, magnitude(omega));
    }
}

static void update_gas(const lulesh_block *block) {
    const lulesh_block b = *block;
    parcel batch[BATCH];
    int count = 0;
    rates fastest = {splat(0), splat(0)};
    real viscous = splat(INFINITY);
    /* The regions make some planes dearer than others. */
#pragma omp for schedule(dynamic) nowait
    for (int64_t k = 0; k < b.size[Z]; k++) {
        for (int64_t j = 0; j < b.size[Y]; j++) {
            for (int64_t i = 0; i < b.size[X]; i += LANES) {
                real q = load(element(&b.gas, k, j, i) + GAS_VISCOSITY * b.gas.component);
                viscous = note_fault(viscous, in_block(&b, i) & (q > b.viscosity_limit),
                                     zone_numbers(&b, k, j, i));
                prepare(&batch[count++], &b, k, j, i);
                if (count == BATCH) {
                    finish_batch(block, batch, count, &fastest);
                    count = 0;
                }
            }
        }
    }
    finish_batch(block, batch, count, &fastest);
    double signal = most_lane(fastest.signal), swelling = most_lane(fastest.swelling);
    report(block, FOUND_COURANT, signal > 0 ? fmin(1 / sqrt(signal), NO_LIMIT) : NO_LIMIT);
    report(block, FOUND_HYDRO,
           swelling > 0 ? MOST_VOLUME_CHANGE / (swelling + 1 / NO_LIMIT) : NO_LIMIT);
    report(block, FOUND_VISCOUS, least_lane(viscous));
}
