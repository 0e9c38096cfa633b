/* The kernels for any processor (two lanes are SSE2 or NEON), and the choice between builds. */
#define LANES 2
#define BUILD lulesh_portable
#define BUILD_NAME "portable"
#include "phases.h"

const lulesh_kernels *lulesh_kernel_choice(int index) {
#ifdef __x86_64__
    extern const lulesh_kernels lulesh_avx512, lulesh_avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && index-- == 0)
        return &lulesh_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && index-- == 0)
        return &lulesh_avx2;
#endif
    return index == 0 ? &lulesh_portable : NULL;
}
