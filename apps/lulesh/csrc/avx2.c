/* The kernels for x86 processors with AVX2 and FMA. */
#ifdef __x86_64__
#include <immintrin.h>

#define LANES 4
#define TARGET "avx2,fma"
#define INTRINSIC(op) _mm256_##op##_pd
#define BUILD lulesh_avx2
#define BUILD_NAME "avx2"
#include "phases.h"
#endif
