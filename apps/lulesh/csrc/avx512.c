/* The kernels for x86 processors with AVX-512. */
#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8
#define TARGET "avx512f,avx512dq"
#define INTRINSIC(op) _mm512_##op##_pd
#define BUILD lulesh_avx512
#define BUILD_NAME "avx512"
#include "phases.h"
#endif
