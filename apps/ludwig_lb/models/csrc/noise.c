/* Thermal noise for the models' fields. */
#include "apps/ludwig_lb/csrc/noise.h"
#include "api.h"
#include "apps/ludwig_lb/csrc/threads.h"

enum { MOST_VALUES = 10 };

static void add_noise(lb_array generators, const double *weights, int components, int values,
                      lb_array blocking, lb_array out, const lb_box *box)
{
    FOR_EACH_ROW (box, i, j) {
        uint32_t *state = links_of(&generators, i, j);
        const uint32_t *links = links_of(&blocking, i, j);
        double *row = row_of(&out, i, j);
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const drawn d = draw(state + k, generators.component, lanes_at(NULL, k, box->hi[2]));
            const lanes sites = lanes_at(links, k, box->hi[2]);
            vec value[MOST_VALUES];
            for (int n = 0; n < values; n++) value[n] = deviate(d, n);
            for (int c = 0; c < components; c++) {
                double *at = row + k + c * out.component;
                vec sum = load(at);
                for (int n = 0; n < values; n++) sum += weights[c * values + n] * value[n];
                store_fluid(sites, at, sum);
            }
        }
    }
}

VECTORISED void lb_add_noise(const lb_array *generators, const double *weights, int components,
                             int values, const lb_array *links, const lb_array *out,
                             const lb_box *box)
{
    IN_THREADS (box, part) add_noise(*generators, weights, components, values, *links, *out, &part);
}

VECTORISED void lb_draw_in_solids(const lb_array *generators, const lb_array *links,
                                  const lb_box *box)
{
    FOR_EACH_ROW (box, i, j)
        for (ptrdiff_t k = box->lo[2]; k < box->hi[2]; k += LANES) {
            const lanes inverse = {~lanes_of(links_of(links, i, j) + k).words, .any = SOLID};
            next_bits(links_of(generators, i, j) + k, generators->component, inverse);
        }
}
