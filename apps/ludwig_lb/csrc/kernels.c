/* The vectorised kernels. */
#include "sweep.h"

VECTORISED const lb_kernels *lb_kernels_in_use(void)
{
    static const lb_kernels table = {
        .collide = collide,
        .collide_order = collide_second_set,
        .collide_twice = collide_twice,
        .moments = take_moments,
    };
    return &table;
}
