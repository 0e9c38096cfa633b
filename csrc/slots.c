/* GASPI's notification slots and atomics, for segments whose ranks all share a node. */
#include "core.h"

enum { LOOKS_PER_CLOCK = 1024 }; /* slots looked at between two readings of the clock */

/* Acquiring a slot makes visible all that its sender wrote before setting it. */
INLINE int64_t scan(const uint32_t *slots, int64_t from, int64_t to) {
    for (int64_t k = from; k < to; k++)
        if (__atomic_load_n(&slots[k], __ATOMIC_ACQUIRE)) return k;
    return -1;
}

int64_t ph_slots_spin(uintptr_t slots, int64_t first, int64_t end, int64_t start, int64_t ns) {
    enum { PAUSE_IN_LOOKS = 64 };
    if (start < first || start >= end) start = first;
    int64_t deadline = 0;
    for (;;) {
        for (int64_t looks = 0; looks < LOOKS_PER_CLOCK; looks += end - first + PAUSE_IN_LOOKS) {
            int64_t found = scan((const uint32_t *)slots, start, end);
            if (found < 0) found = scan((const uint32_t *)slots, first, start);
            if (found >= 0 || !ns) return found;
            cpu_relax();
        }
        const int64_t now = ph_now();
        if (!deadline) deadline = now + ns;
        if (now >= deadline) return -1;
    }
}

/* The bell stays armed afterwards, since other threads or ranks may be asleep on it too. */
void ph_slots_nap(uintptr_t slots, int64_t first, int64_t end, uintptr_t bell, int64_t ns) {
    bell_arm((uint32_t *)bell, true);
    if (scan((const uint32_t *)slots, first, end) < 0) ph_nap((uint32_t *)bell, ns);
}

void ph_deliver(uintptr_t dst, const void *src, int64_t bytes, uintptr_t slot, uint32_t value,
                uintptr_t bell) {
    jitter();
    copy_long((char *)dst, src, bytes);
    if (!slot) return;
    jitter();
    __atomic_store_n((uint32_t *)slot, value, __ATOMIC_RELEASE);
    bell_ring((uint32_t *)bell, true);
}

void ph_collect(void *dst, uintptr_t src, int64_t bytes) {
    jitter();
    copy_long(dst, (const char *)src, bytes);
}

uint32_t ph_slot_reset(uintptr_t slot) {
    return __atomic_exchange_n((uint32_t *)slot, 0, __ATOMIC_ACQ_REL);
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
