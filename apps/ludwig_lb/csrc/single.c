/* The sweeps of a simple fluid in single precision. Its populations are departures from rest, so
 * that all their 24 bits are of the flow. */
#define SINGLE
#include "simd.h"

typedef struct {
    double *rho, *u; /* the current row of what take_moments writes */
} row_fields;

/* Where take_moments writes. It sweeps whole vectors, and keeps the sites that were asked for. */
typedef struct {
    lb_fluid results;
    ptrdiff_t first, end;
} clipped;

/* Departures die away to denormal numbers, which take some x86 processors a hundred cycles. */
#ifdef __x86_64__
#include <xmmintrin.h>

INLINE unsigned flush_to_zero(void)
{
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
    return mode;
}

INLINE void restore_mode(unsigned mode) { _mm_setcsr(mode); }
#else
INLINE unsigned flush_to_zero(void) { return 0; }
INLINE void restore_mode(unsigned mode) { (void)mode; }
#endif

#include "packed.h"
#include "sweep.h"

static void prepare(sweep *s) { (void)s; }

INLINE void enter_row(enum job job, sweep *s, ptrdiff_t i, ptrdiff_t j)
{
    if (job == MOMENTS) s->fields = (row_fields){row_of(&s->fluid->rho, i, j), row_of(&s->fluid->u, i, j)};
}

INLINE void give(enum job job, sweep *s, float *row, ptrdiff_t k, const taken *t, lanes sites,
                 enum access access)
{
    if (is_plain(job)) return give_plainly(job, s, row + k, t, sites, access);
    const clipped *wanted = (const clipped *)s->fluid;
    for (int lane = 0; lane < WIDTH; lane++) {
        if (k + lane < wanted->first || k + lane >= wanted->end) continue;
        if (sites.any && sites.words[lane] & SOLID) continue;
        s->fields.rho[k + lane] = s->lattice->rest + t->m.rho[lane];
        if (s->fields.u)
            UNROLLED (int a = X; a <= Z; a++)
                s->fields.u[k + lane + a * s->fluid->u.component] = t->m.j[a][lane];
    }
}

ROW_KERNEL(free_m10_row, FREE_M10)
ROW_KERNEL(m10_row, PLAIN_M10)
ROW_KERNEL(trt_row, PLAIN_TRT)
ROW_KERNEL(any_row, PLAIN_ANY)
ROW_KERNEL(moments_row, MOMENTS)

static const row_kernel *kernel_for(const lb_lattice *lattice, const lb_fluid *fluid)
{
    (void)lattice;
    if (fluid->scheme == LB_M10) return is_free(fluid) ? &free_m10_row : &m10_row;
    return has_two_rates(fluid) ? &trt_row : &any_row;
}

static void take_moments(const lb_lattice *lattice, const lb_fluid *fluid, const lb_box *box)
{
    const clipped wanted = {*fluid, box->lo[2], box->hi[2]};
    lb_box whole = *box;
    whole.lo[2] -= whole.lo[2] % WIDTH;
    run(&moments_row, lattice, &wanted.results, &whole, NULL);
}

VECTORISED const lb_kernels *lb_single_kernels_in_use(void)
{
    static const lb_kernels table = {
        .index = index_pores,
        .collide = collide,
        .collide_twice = collide_twice,
        .collide_packed = collide_packed,
        .moments = take_moments,
    };
    return &table;
}
