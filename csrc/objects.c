/* Reads NumPy's arrays where they lie, since asking Python about one takes longer than a small
 * exchange does.
 *
 * The beginning of an array object is part of NumPy's binary interface. It is checked against a
 * sample all the same, and until that has passed, every object is unfit and takes the way through
 * Python. The caller keeps the objects alive.
 */
#include <stddef.h>
#include <string.h>

#include "core.h"

typedef struct {
    char *data;
    int ndim;
    const intptr_t *shape, *strides;
    const void *base;
    uintptr_t dtype;
    int flags;
} array_fields;

enum { C_CONTIGUOUS = 0x1, WRITEABLE = 0x400 };

/* An object's header ends with its type. A tuple's length follows that, and later its items. */
static int64_t header, tuple_items;
static uintptr_t array_type;

/* The dtypes whose items are known to be plain bytes, and how many. */
static struct {
    uintptr_t dtype;
    int64_t bytes;
} plain[PH_PLAIN_DTYPES];
static int plain_count;

INLINE uintptr_t word_at(uintptr_t object, int64_t offset) {
    return *(const uintptr_t *)(object + (uintptr_t)offset);
}

INLINE const array_fields *as_array(uintptr_t object) {
    const bool is_one =
        array_type && word_at(object, header - (int64_t)sizeof object) == array_type;
    return is_one ? (const array_fields *)(object + (uintptr_t)header) : NULL;
}

bool ph_learn_objects(uintptr_t sample, uintptr_t type, uintptr_t data, uintptr_t dtype,
                      int64_t header_bytes, int64_t tuple_bytes) {
    header = header_bytes;
    tuple_items = tuple_bytes;
    array_type = type;
    const array_fields *array =
        word_at(sample, header) == 1 ? as_array(word_at(sample, tuple_items)) : NULL;
    const int flags = C_CONTIGUOUS | WRITEABLE;
    if (!array || (uintptr_t)array->data != data || array->ndim != 1 || array->dtype != dtype ||
        (array->flags & flags) != flags)
        array_type = 0;
    return array_type;
}

void ph_learn_dtype(uintptr_t dtype, int64_t bytes) {
    if (plain_count == PH_PLAIN_DTYPES) return;
    plain[plain_count].dtype = dtype;
    plain[plain_count++].bytes = bytes;
}

INLINE bool fits(const array_fields *array, const ph_form *form) {
    if (!array || array->dtype != form->dtype || array->ndim != form->ndim ||
        !(array->flags & WRITEABLE))
        return false;
    for (int axis = 0; axis < array->ndim; axis++)
        if (array->shape[axis] != form->shape[axis] || array->strides[axis] != form->strides[axis])
            return false;
    return true;
}

int ph_exchange_objects(const ph_call *call, uintptr_t arrays) {
    enum { MOST_ARRAYS = 64 };
    void *data[MOST_ARRAYS];
    const int64_t count = call->program->plan->arrays;
    if (!array_type || count > MOST_ARRAYS || (int64_t)word_at(arrays, header) != count)
        return PH_UNFIT;
    for (int64_t k = 0; k < count; k++) {
        const array_fields *array =
            as_array(word_at(arrays, tuple_items + k * (int64_t)sizeof arrays));
        if (!fits(array, &call->program->form[k])) return PH_UNFIT;
        data[k] = array->data;
        for (int64_t earlier = 0; earlier < k; earlier++)
            if (data[earlier] == data[k]) return PH_UNFIT;
    }
    return ph_exchange(&(ph_call){call->program, data, call->op});
}

int ph_write_notify(ph_segment *segment, int64_t rank, int64_t offset, uintptr_t source,
                    int64_t slot, int64_t value, int64_t queue) {
    const array_fields *array = as_array(source);
    if (!array || !(array->flags & C_CONTIGUOUS) || !value) return PH_UNFIT;
    for (int k = 0; k < plain_count; k++)
        if (plain[k].dtype == array->dtype) {
            ph_piece piece = {offset, array->data, plain[k].bytes};
            for (int axis = 0; axis < array->ndim; axis++) piece.bytes *= array->shape[axis];
            return ph_post(segment, rank, &piece, 1, false, slot, value, queue);
        }
    return PH_UNFIT;
}
