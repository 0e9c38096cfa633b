/* Which level an extension's kernels use. Each includes this once, and shows it to Python.
 * build.py defines SIMD_BUILT, the widest level that it has compiled. */
#include "levels.h"

HIDDEN int simd_in_use;

static int simd_widest(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq")) return SIMD_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return SIMD_AVX2;
#endif
    return SIMD_PORTABLE;
}

static int simd_limit;

__attribute__((constructor)) static void simd_start(void) {
    const int widest = simd_widest();
    simd_in_use = simd_limit = widest < SIMD_BUILT ? widest : SIMD_BUILT;
}

/* The name of a level that this processor can run, from 0, the portable one. Else NULL. */
static const char *simd_name(int level) {
    static const char *const NAMES[] = {"portable", "avx2", "avx512"};
    return level >= SIMD_PORTABLE && level <= simd_limit ? NAMES[level] : NULL;
}

static int simd_level(void) { return simd_in_use; }

/* Use a level from now on, or the widest that this processor has if it lacks that one. */
static void simd_use(int level) { simd_in_use = simd_name(level) ? level : simd_limit; }
