/* One mechanism gives every extension its AVX-512, AVX2 and portable kernels.
 *
 * Write VECTORISED at the start of a line, before each function that a .c file exports. build.py
 * then compiles that file once for each level, and makes each such function run the build of the
 * level in use. So its static variables exist once for each level. Compiled in any other way, the
 * file is plain portable C. */
#ifndef PGASHALO_SIMD_LEVELS_H
#define PGASHALO_SIMD_LEVELS_H

#define INLINE static inline __attribute__((always_inline))
#define HIDDEN __attribute__((visibility("hidden")))
#define VECTORISED HIDDEN

/* Loops over small tables are unrolled, so that the entries become constants. With a sanitizer's
 * checks on every access, that would take minutes to compile. */
#ifdef __SANITIZE_ADDRESS__
#define UNROLLED for
#else
#define UNROLLED _Pragma("GCC unroll 27") for
#endif

/* The doubles in a vector. Two are SSE2 or NEON, which every processor of its family has. */
#ifndef LANES
#define LANES 2
#endif

enum { SIMD_PORTABLE, SIMD_AVX2, SIMD_AVX512 };
extern HIDDEN int simd_in_use; /* each extension has its own, in choice.h */

#endif
