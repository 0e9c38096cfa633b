/* The kernels for AVX-512. */
#ifdef __x86_64__
#define KERNELS lb_avx512
#define LANES 8
#define TARGET __attribute__((target("avx512f,avx512vl,avx512dq")))
#include "kernels.h"
#endif
