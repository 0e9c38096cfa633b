/* The sweeps in double precision, which may use fields. */
#include "noise.h"

/* The current row of each field, and the size of the noise. */
typedef struct {
    double *rho, *u;
    const double *local_force, *stress, *phi, *mu;
    uint32_t *generators;
    amplitudes noise;
} row_fields;

INLINE unsigned flush_to_zero(void) { return 0; }
INLINE void restore_mode(unsigned mode) { (void)mode; }

#include "packed.h"
#include "sweep.h"

static void prepare(sweep *s)
{
    if (s->fluid->generators.at) s->fields.noise = amplitudes_for(&s->rates, s->fluid->thermal_energy);
}

INLINE void enter_row(enum job job, sweep *s, ptrdiff_t i, ptrdiff_t j)
{
    if (is_plain(job)) return;
    const lb_fluid *fluid = s->fluid;
    row_fields *row = &s->fields;
    row->rho = row_of(&fluid->rho, i, j);
    row->u = row_of(&fluid->u, i, j);
    row->local_force = row_of(&fluid->local_force, i, j);
    row->stress = row_of(&fluid->stress, i, j);
    row->phi = row_of(&fluid->phi, i, j);
    row->mu = row_of(&fluid->mu, i, j);
    row->generators = links_of(&fluid->generators, i, j);
}

INLINE void load_components(const double *at, const lb_array *array, int count, vec *out)
{
    UNROLLED (int c = 0; c < count; c++) out[c] = load(at + c * array->component);
}

INLINE void record(const sweep *s, ptrdiff_t k, lanes sites, vec rho, const vec u[3])
{
    if (s->fields.rho) store_fluid(sites, s->fields.rho + k, rho);
    if (!s->fields.u) return;
    double *out = s->fields.u + k;
    const ptrdiff_t next = s->fluid->u.component;
    UNROLLED (int a = X; a <= Z; a++, out = pinned(out + next)) {
        __builtin_prefetch(out + s->fluid->u.row[1], 1);
        store_fluid(sites, out, u[a]);
    }
}

INLINE forces force_at(const sweep *s, ptrdiff_t k, const rates *r)
{
    const double *local = s->fields.local_force;
    vec force[3];
    UNROLLED (int a = X; a <= Z; a++) {
        force[a] = s->force.whole[a];
        if (!local) continue;
        const double *at = local + k + a * s->fluid->local_force.component;
        __builtin_prefetch(at + s->fluid->local_force.row[1]);
        force[a] += load(at);
    }
    return forces_of(force, r);
}

INLINE shares collide_forced(const sweep *s, ptrdiff_t k, const taken *t, lanes sites)
{
    const forces force = force_at(s, k, &s->rates);
    const motion v = motion_of(&t->m, t->volume, &s->rates, &force);
    record(s, k, sites, t->m.rho, v.u);
    return relaxed(&t->m, &s->rates, &v, &force, NULL, s->unequal);
}

INLINE void collide_any(const sweep *s, ptrdiff_t k, const taken *t, double *site, lanes sites, enum access access,
                        bool noisy, vec f[Q])
{
    const moments before = t->m;
    const lb_fluid *fluid = s->fluid;
    const row_fields *row = &s->fields;
    const rates *r = &s->rates;
    const amplitudes *size = &row->noise;
    rates local;
    amplitudes local_size;
    if (fluid->log_viscosity != 0.0) {
        const vec factor = exponential(fluid->log_viscosity * load(row->phi + k));
        local = rates_for(fluid, factor * fluid->tau_shear, factor * fluid->tau_bulk);
        r = &local;
        if (noisy) local_size = amplitudes_for(r, fluid->thermal_energy), size = &local_size;
    }

    const forces force = force_at(s, k, r);
    const motion v = motion_of(&before, t->volume, r, &force);
    record(s, k, sites, before.rho, v.u);
    const cursor slots = cursor_at(&s->slots, site, sites, access == BOUNCING);
    if (!noisy && s->two_rates) {
        pull(slots, site, f);
        const shares fresh = two_rates(&before, r, &v, &force);
        populations_with_ghosts(&fresh, r, f);
        return;
    }
    vec pressure[TENSOR] = {0};
    if (row->stress) load_components(row->stress + k, &fluid->stress, TENSOR, pressure);
    shares after = row->stress ? relaxed(&before, r, &v, &force, pressure, s->unequal)
                               : relaxed(&before, r, &v, &force, NULL, s->unequal);
    const ptrdiff_t word = fluid->generators.component;
    if (noisy) kick_stress(draw(row->generators + k, word, sites), size, &after);
    if (fluid->scheme == LB_M10) {
        populations_of(&after, f);
    } else {
        pull(slots, site, f);
        populations_by_scheme(fluid, &before, &after, r, s->rest, f);
    }
    if (noisy && fluid->ghost_noise) kick_ghosts(draw(row->generators + k, word, sites), size, f);
}

INLINE void give(enum job job, sweep *s, double *row, ptrdiff_t k, const taken *t, lanes sites,
                 enum access access)
{
    if (is_plain(job)) return give_plainly(job, s, row + k, t, sites, access);
    if (job == MOMENTS) return record(s, k, sites, t->m.rho, t->m.j);
    if (job == FORCED_M10) {
        const shares after = collide_forced(s, k, t, sites);
        return push(s, row + k, sites, access, FROM_MOMENTS, &after, NULL);
    }
    vec f[Q];
    if (job == ORDER) {
        vec u[3];
        load_components(s->fields.u + k, &s->fluid->u, 3, u);
        collide_order(t->m.j, load(s->fields.phi + k), load(s->fields.mu + k), u,
                      1.0 / (s->fluid->mobility + 0.5), f);
    } else if (job == NOISY_M10) {
        const row_fields *fields = &s->fields;
        const ptrdiff_t word = s->fluid->generators.component;
        const drawn stress = draw(fields->generators + k, word, sites);
        const drawn ghosts = draw(fields->generators + k, word, sites);
        shares after = collide_forced(s, k, t, sites);
        kick_stress(stress, &fields->noise, &after);
        populations_with_kicks(ghosts, &fields->noise, &after, f);
    } else {
        collide_any(s, k, t, row + k, sites, access, job == NOISY_FLUID, f);
    }
    push(s, row + k, sites, access, FROM_ARRAY, NULL, f);
}

ROW_KERNEL(free_m10_row, FREE_M10)
ROW_KERNEL(free_trt_row, FREE_TRT)
ROW_KERNEL(m10_row, PLAIN_M10)
ROW_KERNEL(trt_row, PLAIN_TRT)
ROW_KERNEL(forced_row, FORCED_M10)
ROW_KERNEL(noisy_m10_row, NOISY_M10)
ROW_KERNEL(any_row, ANY_FLUID)
ROW_KERNEL(noisy_row, NOISY_FLUID)
ROW_KERNEL(order_row, ORDER)
ROW_KERNEL(moments_row, MOMENTS)

static const row_kernel *kernel_for(const lb_lattice *lattice, const lb_fluid *fluid)
{
    const bool unusual = fluid->stress.at || fluid->log_viscosity != 0.0;
    if (fluid->generators.at)
        return unusual || fluid->scheme != LB_M10 || !fluid->ghost_noise ? &noisy_row : &noisy_m10_row;
    if (unusual) return &any_row;
    const bool fields = fluid->rho.at || fluid->u.at || fluid->local_force.at;
    const bool plain = !fields && (!lattice->links.at || lattice->pores.starts);
    if (fluid->scheme == LB_M10) return !plain ? &forced_row : is_free(fluid) ? &free_m10_row : &m10_row;
    return !plain || !has_two_rates(fluid) ? &any_row : is_free(fluid) ? &free_trt_row : &trt_row;
}

static void collide_second_set(const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box)
{
    run(&order_row, lattice, fluid, box, NULL);
}

static void take_moments(const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box)
{
    run(&moments_row, lattice, fluid, box, NULL);
}

VECTORISED const lb_kernels *lb_kernels_in_use(void)
{
    static const lb_kernels table = {
        .index = index_pores,
        .collide = collide,
        .collide_order = collide_second_set,
        .collide_twice = collide_twice,
        .collide_packed = collide_packed,
        .moments = take_moments,
    };
    return &table;
}
