/* All vectorised kernels as the table KERNELS, for vectors of LANES sites and the TARGET's
 * instructions. Each of avx512.c, avx2.c and portable.c defines those three and includes this. */
#include "mixture.h"
#include "sweep.h"

const lb_kernels KERNELS = {
    .collide = collide,
    .collide_order = collide_second_set,
    .collide_twice = collide_twice,
    .moments = take_moments,
    .potentials = find_potentials,
    .gradient_squared = gradient_squared,
    .transport = transport_box,
};
