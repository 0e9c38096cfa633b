/* The vectorised kernels. */
#include "mixture.h"
#include "sweep.h"

VECTORISED const lb_kernels *lb_kernels_in_use(void)
{
    static const lb_kernels table = {
        .collide = collide,
        .collide_order = collide_second_set,
        .collide_twice = collide_twice,
        .moments = take_moments,
        .potentials = find_potentials,
        .gradient_squared = gradient_squared,
        .transport = transport_box,
    };
    return &table;
}
