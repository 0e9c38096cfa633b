/* The kernels, compiled once for each instruction set. The including file sets LANES, BUILD (the
 * table's symbol) and BUILD_NAME, and on x86 perhaps TARGET and INTRINSIC. */
#include <math.h>
#include <string.h>

#define PRAGMA(words) _Pragma(#words)
#ifdef __clang__
#define COMPILE_FOR(isa) \
    PRAGMA(clang attribute push(__attribute__((target(isa))), apply_to = function))
#else
#define COMPILE_FOR(isa) PRAGMA(GCC target(isa))
#endif

#ifdef TARGET
COMPILE_FOR(TARGET)
#endif

#include "simd.h"

#include "zone.h"

#include "forces.h"
#include "motion.h"

#include "gas.h"

#if defined(TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif

const lulesh_kernels BUILD = {BUILD_NAME, add_forces, move_mesh, update_gas};
