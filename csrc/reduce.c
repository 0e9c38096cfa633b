/* Strided and indexed reductions, with NumPy's results: integers wrap, and NaN spreads. */
#include <math.h>
#include <string.h>

#include "core.h"
#include "small_floats.h"

/* Combines `dim.count` runs of `run` bytes each. */
typedef void kernel(char *dst, const char *src, ph_dim dim, int64_t run);

/* Elements go through memcpy because a view into a packed record need not be aligned. */
#define KERNEL(name, type, result)                                            \
    static void name(char *dst, const char *src, ph_dim dim, int64_t run) {   \
        for (int64_t i = 0; i < dim.count; i++) {                             \
            char *restrict to = dst + i * dim.dst_stride;                     \
            const char *restrict from = src + i * dim.src_stride;             \
            for (int64_t at = 0; at < run; at += (int64_t)sizeof(type)) {     \
                type a, b;                                                    \
                memcpy(&a, to + at, sizeof a);                                \
                memcpy(&b, from + at, sizeof b);                              \
                a = (type)(result);                                           \
                memcpy(to + at, &a, sizeof a);                                \
            }                                                                 \
        }                                                                     \
    }

/* Sums and products are formed unsigned, where overflow is defined. */
#define INTEGER(name, type)                               \
    KERNEL(sum_##name, type, (uint64_t)a + (uint64_t)b)   \
    KERNEL(prod_##name, type, (uint64_t)a * (uint64_t)b)  \
    KERNEL(min_##name, type, b < a ? b : a)               \
    KERNEL(max_##name, type, b > a ? b : a)

#define ARITHMETIC(name, type)       \
    KERNEL(sum_##name, type, a + b)  \
    KERNEL(prod_##name, type, a * b)

#define REAL(name, type)                                 \
    ARITHMETIC(name, type)                               \
    KERNEL(min_##name, type, b < a || isnan(b) ? b : a)  \
    KERNEL(max_##name, type, b > a || isnan(b) ? b : a)

#define SMALL(name)                                                                         \
    KERNEL(sum_##name, uint16_t, to_##name(from_##name(a) + from_##name(b)))                \
    KERNEL(prod_##name, uint16_t, to_##name(from_##name(a) * from_##name(b)))               \
    KERNEL(min_##name, uint16_t, from_##name(b) < from_##name(a) || isnan(from_##name(b)) ? b : a) \
    KERNEL(max_##name, uint16_t, from_##name(b) > from_##name(a) || isnan(from_##name(b)) ? b : a)

KERNEL(any, uint8_t, a || b)
KERNEL(all, uint8_t, a && b)
INTEGER(int8, int8_t)
INTEGER(int16, int16_t)
INTEGER(int32, int32_t)
INTEGER(int64, int64_t)
INTEGER(uint8, uint8_t)
INTEGER(uint16, uint16_t)
INTEGER(uint32, uint32_t)
INTEGER(uint64, uint64_t)
SMALL(half)
SMALL(bfloat)
REAL(float, float)
REAL(double, double)
REAL(long_double, long double)
ARITHMETIC(complex_float, float _Complex)
ARITHMETIC(complex_double, double _Complex)
ARITHMETIC(complex_long_double, long double _Complex)

#define UNORDERED(name) {[PH_SUM] = sum_##name, [PH_PROD] = prod_##name}
#define ORDERED(name) \
    {[PH_SUM] = sum_##name, [PH_PROD] = prod_##name, [PH_MIN] = min_##name, [PH_MAX] = max_##name}

/* datatypes.py refuses the combinations that are missing here. */
static kernel *const KERNELS[][PH_PROD + 1] = {
    [PH_BOOL] = {[PH_SUM] = any, [PH_PROD] = all, [PH_MIN] = all, [PH_MAX] = any},
    [PH_INT8] = ORDERED(int8),
    [PH_INT16] = ORDERED(int16),
    [PH_INT32] = ORDERED(int32),
    [PH_INT64] = ORDERED(int64),
    [PH_UINT8] = ORDERED(uint8),
    [PH_UINT16] = ORDERED(uint16),
    [PH_UINT32] = ORDERED(uint32),
    [PH_UINT64] = ORDERED(uint64),
    [PH_HALF] = ORDERED(half),
    [PH_BFLOAT] = ORDERED(bfloat),
    [PH_FLOAT] = ORDERED(float),
    [PH_DOUBLE] = ORDERED(double),
    [PH_LONG_DOUBLE] = ORDERED(long_double),
    [PH_COMPLEX_FLOAT] = UNORDERED(complex_float),
    [PH_COMPLEX_DOUBLE] = UNORDERED(complex_double),
    [PH_COMPLEX_LONG_DOUBLE] = UNORDERED(complex_long_double),
};

static void reduce_level(const ph_move *move, kernel *combine, int level, char *dst,
                         const char *src) {
    const ph_dim inner = move->dim[move->dims - 1];
    for (int64_t i = 0; i < move->dim[level].count; i++) {
        char *to = dst + dst_step(move, level, i);
        const char *from = src + src_step(move, level, i);
        if (level + 2 == move->dims)
            combine(to, from, inner, move->run);
        else if (level + 2 < PH_MAX_DIMS)
            reduce_level(move, combine, level + 1, to, from);
    }
}

void reduce_move(const ph_move *move, int op, bool odd, const uintptr_t *to,
                 const uintptr_t *from) {
    for (int way = 0; way < move->ways; way++)
        reduce_level(move, KERNELS[move->type][op], 0, resolve(move->dst[way], odd, to),
                     resolve(move->src[way], odd, from));
}
