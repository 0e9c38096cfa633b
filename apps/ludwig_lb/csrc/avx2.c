/* The kernels for AVX2. */
#ifdef __x86_64__
#define KERNELS lb_avx2
#define LANES 4
#define TARGET __attribute__((target("avx2")))
#include "kernels.h"
#endif
