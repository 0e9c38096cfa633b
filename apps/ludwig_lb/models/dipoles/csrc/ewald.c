/* The sum over near pairs, and that over wave vectors. */
#include <math.h>

#include "api.h"

#define EACH_AXIS(a) for (int a = 0; a < 3; a++)
static const double PI = 3.14159265358979323846;

static inline double dot(const double a[3], const double b[3])
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/* A pair has the energy B s.t - C (s.r)(t.r). B, C and D are what -(1/r) d/dr makes of
 * erfc(kappa r) / r, taken once, twice and three times. */
static void feel_pair(double kappa, const double s[3], const double t[3], const double r[3],
                      dipole_load *load)
{
    const double square = dot(r, r), distance = sqrt(square), twice = 2.0 * kappa * kappa;
    const double g = 2.0 * kappa / sqrt(PI) * exp(-kappa * kappa * square);
    const double b = (erfc(kappa * distance) / distance + g) / square;
    const double c = (3.0 * b + twice * g) / square, d = (5.0 * c + twice * twice * g) / square;
    const double sr = dot(s, r), tr = dot(t, r), central = c * dot(s, t) - d * sr * tr;
    EACH_AXIS (a) {
        load->force[a] += central * r[a] + c * (tr * s[a] + sr * t[a]);
        load->field[a] += c * tr * r[a] - b * t[a];
    }
}

void dipoles_near(const dipole_box *box, const dipole *mine, ptrdiff_t count, const dipole *all,
                  ptrdiff_t total, dipole_load *loads)
{
    for (ptrdiff_t n = 0; n < count; n++)
        for (const dipole *other = all; other < all + total; other++) {
            double r[3];
            EACH_AXIS (a) {
                const double apart = mine[n].r[a] - other->r[a], size = box->size[a];
                r[a] = apart + size * ((apart < -0.5 * size) - (apart > 0.5 * size));
            }
            const double square = dot(r, r);
            if (square > 0.0 && square < box->cutoff * box->cutoff)
                feel_pair(box->kappa, mine[n].s, other->s, r, loads + n);
        }
}

typedef struct {
    double re, im;
} phase;

static inline phase times(phase a, phase b)
{
    return (phase){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* exp(i k.r) is a product over the axes, whose factors are tabulated by mode. */
static void tabulate(const dipole_box *box, const dipole *p, phase *tables[3])
{
    EACH_AXIS (a) {
        tables[a] = (phase *)box->scratch + a * (2 * box->highest + 1) + box->highest;
        for (int mode = 0; mode <= box->highest; mode++) {
            const double angle = 2.0 * PI * mode * p->r[a] / box->size[a];
            const phase turn = tables[a][mode] = (phase){cos(angle), sin(angle)};
            tables[a][-mode] = (phase){turn.re, -turn.im};
        }
    }
}

static inline phase phase_of(phase *const tables[3], const dipole_wave *wave)
{
    return times(times(tables[0][wave->mode[0]], tables[1][wave->mode[1]]), tables[2][wave->mode[2]]);
}

void dipoles_structure(const dipole_box *box, const dipole *mine, ptrdiff_t count, double *structure)
{
    for (const dipole *p = mine; p < mine + count; p++) {
        phase *tables[3];
        tabulate(box, p, tables);
        for (ptrdiff_t n = 0; n < box->wave_count; n++) {
            const phase here = phase_of(tables, box->waves + n);
            const double along = dot(p->s, box->waves[n].k);
            structure[2 * n] += along * here.re;
            structure[2 * n + 1] += along * here.im;
        }
    }
}

void dipoles_far(const dipole_box *box, const dipole *mine, ptrdiff_t count, const double *structure,
                 dipole_load *loads)
{
    const double own = 4.0 * pow(box->kappa, 3) / (3.0 * sqrt(PI));
    for (const dipole *p = mine; p < mine + count; p++) {
        phase *tables[3];
        tabulate(box, p, tables);
        dipole_load load = loads[p - mine];
        for (ptrdiff_t n = 0; n < box->wave_count; n++) {
            const dipole_wave *wave = box->waves + n;
            const phase y = times((phase){structure[2 * n], -structure[2 * n + 1]}, phase_of(tables, wave));
            const double push = wave->weight * dot(p->s, wave->k) * y.im;
            EACH_AXIS (a) {
                load.force[a] += push * wave->k[a];
                load.field[a] -= wave->weight * y.re * wave->k[a];
            }
        }
        EACH_AXIS (a) load.field[a] += own * p->s[a];
        loads[p - mine] = load;
    }
}
