/* GASPI's notification slots, and its atomics within a node.
 *
 * Only the processors of a slot's own node ever touch it, so C11's atomics are all that it needs.
 */
#include "segment.h"

void set_slot(uint32_t *table, int64_t slot, uint32_t value) {
    jitter();
    __atomic_store_n(&slots_of(table)[slot], value, __ATOMIC_RELEASE);
    bell_ring(table, true);
}

/* Acquiring a slot makes visible all that its sender wrote before setting it. */
INLINE int64_t scan(const uint32_t *slots, int64_t from, int64_t to) {
    for (int64_t k = from; k < to; k++)
        if (__atomic_load_n(&slots[k], __ATOMIC_ACQUIRE)) return k;
    return -1;
}

int64_t find_slot(uint32_t *table, int64_t first, int64_t end, int64_t start) {
    if (start < first || start >= end) start = first;
    const int64_t found = scan(slots_of(table), start, end);
    return found >= 0 ? found : scan(slots_of(table), first, start);
}

uint32_t take_slot(uint32_t *table, int64_t slot) {
    return __atomic_exchange_n(&slots_of(table)[slot], 0, __ATOMIC_ACQ_REL);
}

/* Both are full barriers, so that a lock built from them protects plain data. */
uint64_t ph_fetch_add(uintptr_t word, uint64_t amount) {
    return __atomic_fetch_add((uint64_t *)word, amount, __ATOMIC_SEQ_CST);
}

uint64_t ph_compare_swap(uintptr_t word, uint64_t expected, uint64_t value) {
    __atomic_compare_exchange_n((uint64_t *)word, &expected, value, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
    return expected;
}
