/* The kernels for any processor, in vectors that SSE2 and NEON have, and the choice of kernels. */
#define KERNELS lb_portable
#define LANES 2
#include "kernels.h"

const lb_kernels *lb_kernels_for(int lanes)
{
#ifdef __x86_64__
    extern const lb_kernels lb_avx512, lb_avx2;
    if (lanes >= 8 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq"))
        return &lb_avx512;
    if (lanes >= 4 && __builtin_cpu_supports("avx2")) return &lb_avx2;
#endif
    (void)lanes;
    return &lb_portable;
}
