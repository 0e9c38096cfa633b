/* The arithmetic of boundary rules: dst = sign * src + factor * value, over strided boxes.
 *
 * The sign is exact and nothing is fused, so a ghost gets the same bits whether its source is on
 * this rank or was first copied into it from another.
 */
#include <complex.h>
#include <string.h>

#include "core.h"
#include "small_floats.h"

/* Where the innermost loops of an edit begin. */
typedef struct {
    char *dst;
    const char *src, *value;
    int64_t factor;
} start;

/* Two loops, for one or two edits of one shape: opposite faces share their cache lines. */
typedef struct {
    start way[2];
    int ways, sign;
    ph_dim outer, inner;
    int64_t value_stride; /* along the inner loop; it is the same in all steps of the outer */
} sheet;

typedef void kernel(const sheet *s);

#define SAME(x) (x)

/* Elements go through memcpy because a view into a packed record need not be aligned. */
#define LOOP(stored, out, result)                                                     \
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < dim.count; i++) {                 \
        stored x, v;                                                                  \
        memcpy(&x, src + i * dim.src_stride, sizeof x);                               \
        memcpy(&v, value + i * value_stride, sizeof v);                               \
        x = (stored)out(result);                                                      \
        memcpy(dst + i * dim.dst_stride, &x, sizeof x);                               \
    }

/* The constant strides let the compiler vectorise the usual row, which has one value. */
#define KERNEL(name, stored, real, in, out, usual)                                    \
    INLINE void name##_row(char *dst, const char *src, const char *value, ph_dim dim, \
                           int64_t value_stride, int sign, real factor) {             \
        if (sign > 0) LOOP(stored, out, factor * in(v) + in(x))                       \
        else if (sign < 0) LOOP(stored, out, factor * in(v) - in(x))                  \
        else LOOP(stored, out, factor * in(v))                                        \
    }                                                                                 \
    static void name(const sheet *s) {                                                \
        const ph_dim dim = s->inner, dense = {dim.count, sizeof(stored), sizeof(stored)}; \
        for (int64_t k = 0; k < s->outer.count; k++)                                  \
            for (const start *w = s->way; w < s->way + s->ways; w++) {                \
                char *dst = w->dst + k * s->outer.dst_stride, one[sizeof(stored)];    \
                const char *src = w->src + k * s->outer.src_stride;                   \
                const real factor = (real)w->factor;                                  \
                memcpy(one, w->value, sizeof one);                                    \
                if (!usual || s->value_stride)                                        \
                    name##_row(dst, src, w->value, dim, s->value_stride, s->sign, factor); \
                else if (dim.dst_stride == dense.dst_stride && dim.src_stride == dense.src_stride) \
                    name##_row(dst, src, one, dense, 0, s->sign, factor);             \
                else                                                                  \
                    name##_row(dst, src, one, dim, 0, s->sign, factor);               \
            }                                                                         \
    }

/* Integers are formed unsigned, where overflow wraps. */
KERNEL(on_8_bits, uint8_t, uint64_t, SAME, SAME, false)
KERNEL(on_16_bits, uint16_t, uint64_t, SAME, SAME, false)
KERNEL(on_32_bits, uint32_t, uint64_t, SAME, SAME, false)
KERNEL(on_64_bits, uint64_t, uint64_t, SAME, SAME, false)
KERNEL(on_half, uint16_t, double, from_half, to_half, false)
KERNEL(on_bfloat, uint16_t, float, from_bfloat, to_bfloat, false)
KERNEL(on_float, float, float, SAME, SAME, true)
KERNEL(on_double, double, double, SAME, SAME, true)
KERNEL(on_long_double, long double, long double, SAME, SAME, false)
KERNEL(on_complex_float, float _Complex, float, SAME, SAME, false)
KERNEL(on_complex_double, double _Complex, double, SAME, SAME, false)
KERNEL(on_complex_long_double, long double _Complex, long double, SAME, SAME, false)

/* Each type with its kernel, how it is stored, and the ways to and from arithmetic. */
#define TYPES(X)                                                             \
    X(PH_BOOL, on_8_bits, bool, SAME, SAME)                                  \
    X(PH_INT8, on_8_bits, int8_t, SAME, SAME)                                \
    X(PH_INT16, on_16_bits, int16_t, SAME, SAME)                             \
    X(PH_INT32, on_32_bits, int32_t, SAME, SAME)                             \
    X(PH_INT64, on_64_bits, int64_t, SAME, SAME)                             \
    X(PH_UINT8, on_8_bits, uint8_t, SAME, SAME)                              \
    X(PH_UINT16, on_16_bits, uint16_t, SAME, SAME)                           \
    X(PH_UINT32, on_32_bits, uint32_t, SAME, SAME)                           \
    X(PH_UINT64, on_64_bits, uint64_t, SAME, SAME)                           \
    X(PH_HALF, on_half, uint16_t, from_half, to_half)                        \
    X(PH_BFLOAT, on_bfloat, uint16_t, from_bfloat, to_bfloat)                \
    X(PH_FLOAT, on_float, float, SAME, SAME)                                 \
    X(PH_DOUBLE, on_double, double, SAME, SAME)                              \
    X(PH_LONG_DOUBLE, on_long_double, long double, SAME, SAME)               \
    X(PH_COMPLEX_FLOAT, on_complex_float, float _Complex, SAME, SAME)        \
    X(PH_COMPLEX_DOUBLE, on_complex_double, double _Complex, SAME, SAME)     \
    X(PH_COMPLEX_LONG_DOUBLE, on_complex_long_double, long double _Complex, SAME, SAME)

#define ENTRY(type, name, stored, in, out) [type] = name,
static kernel *const KERNELS[] = {TYPES(ENTRY)};

typedef long double _Complex widest;

#define READ(type, name, stored, in, out) \
    case type: {                          \
        stored x;                         \
        memcpy(&x, from, sizeof x);       \
        number = in(x);                   \
        break;                            \
    }

#define WRITE(type, name, stored, in, out)    \
    case type: {                              \
        const stored x = (stored)out(number); \
        memcpy(to, &x, sizeof x);             \
        break;                                \
    }

static void convert(char *to, int to_type, const char *from, int from_type) {
    widest number = 0;
    switch (from_type) { TYPES(READ) }
    switch (to_type) { TYPES(WRITE) }
}

INLINE ph_dim loop_of(const ph_edit_dim *dim) {
    return (ph_dim){dim->count, dim->dst_stride, dim->src_stride};
}

/* Step `i` of the loop at `level`. */
INLINE start moved(const ph_edit *edit, int level, int64_t i, start at) {
    const ph_edit_dim *dim = &edit->dim[level];
    return (start){at.dst + i * dim->dst_stride, at.src + i * dim->src_stride,
                   at.value + dim->at[i] * edit->value->stride[dim->axis], at.factor};
}

/* Whether the two innermost loops have one value, of the field's own type. */
INLINE bool is_uniform(const ph_edit *edit) {
    const ph_edit_dim *last = edit->dim + edit->dims - 1;
    const ph_value *value = edit->value;
    return value->type == edit->type && !value->stride[last->axis] && !value->stride[last[-1].axis];
}

/* The innermost loop of an edit that is not. */
static void gathered_row(const ph_edit *edit, start at) {
    enum { CHUNK = 64 };
    char values[CHUNK * sizeof(widest)];
    const int level = edit->dims - 1;
    for (int64_t done = 0; done < edit->dim[level].count; done += CHUNK) {
        sheet s = {{moved(edit, level, done, at)}, 1, edit->sign, {1, 0, 0},
                   loop_of(&edit->dim[level]), edit->size};
        s.inner.count = s.inner.count - done < CHUNK ? s.inner.count - done : CHUNK;
        s.way[0].value = values;
        for (int64_t i = 0; i < s.inner.count; i++) {
            const char *from = moved(edit, level, done + i, at).value;
            if (edit->value->type != edit->type)
                convert(values + i * edit->size, edit->type, from, edit->value->type);
            else if (edit->size == sizeof(double))
                memcpy(values + i * edit->size, from, sizeof(double));
            else
                memcpy(values + i * edit->size, from, (size_t)edit->size);
        }
        KERNELS[edit->type](&s);
    }
}

/* The loops from `level` inwards, of `edit` and, with two ways, of the next. */
static void edit_level(const ph_edit *edit, int level, sheet *s, bool uniform) {
    if (uniform && level + 2 == edit->dims) {
        KERNELS[edit->type](s);
    } else if (level + 1 == edit->dims) {
        gathered_row(edit, s->way[0]);
    } else {
        const start first[2] = {s->way[0], s->way[s->ways - 1]};
        for (int64_t i = 0; i < edit->dim[level].count; i++) {
            for (int w = 0; w < s->ways; w++) s->way[w] = moved(edit + w, level, i, first[w]);
            edit_level(edit, level + 1, s, uniform);
        }
    }
}

void ph_edit_all(const void *edits, char *const *arrays) {
    const ph_edits *list = edits;
    sheet s = {.value_stride = 0};
    for (const ph_edit *edit = list->edit; edit < list->edit + list->count; edit += s.ways) {
        const bool uniform = is_uniform(edit);
        s.ways = 1 + (uniform && edit->like_next && is_uniform(edit + 1));
        s.sign = edit->sign;
        s.outer = loop_of(&edit->dim[edit->dims - 2]);
        s.inner = loop_of(&edit->dim[edit->dims - 1]);
        for (int w = 0; w < s.ways; w++)
            s.way[w] = (start){arrays[edit[w].dst_array] + edit[w].dst,
                               arrays[edit[w].src_array] + edit[w].src, edit[w].value->address,
                               edit[w].factor};
        edit_level(edit, 0, &s, uniform);
    }
}
