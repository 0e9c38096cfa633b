/* Shared by the core's C files, and hidden from Python. */
#ifndef PGASHALO_CORE_H
#define PGASHALO_CORE_H

#include "api.h"
#include "simd/levels.h"

INLINE char *resolve(ph_place place, bool odd) {
    return (char *)(place.address + (uintptr_t)(odd ? place.flip : 0));
}

/* Where step i of loop `level` lies, in bytes from the loop's start. */
INLINE int64_t dst_step(const ph_move *move, int level, int64_t i) {
    return level == 0 && move->dst_index ? move->dst_index[i] : i * move->dim[level].dst_stride;
}

INLINE int64_t src_step(const ph_move *move, int level, int64_t i) {
    return level == 0 && move->src_index ? move->src_index[i] : i * move->dim[level].src_stride;
}

HIDDEN void copy_long(char *dst, const char *src, int64_t bytes); /* like memmove */
HIDDEN void reduce_move(const ph_move *move, int op, bool odd);

/* Counters lie in memory that Python allocates, so they are plain integers under the compiler's
 * C11-model atomics. A release store publishes every earlier write to whoever acquires it. */
INLINE uint64_t counter_read(const uint64_t *counter) {
    return __atomic_load_n(counter, __ATOMIC_ACQUIRE);
}

INLINE void counter_publish(uint64_t *counter, uint64_t value) {
    __atomic_store_n(counter, value, __ATOMIC_RELEASE);
}

INLINE bool counter_claim(uint64_t *counter, uint64_t from, uint64_t to) {
    return __atomic_compare_exchange_n(counter, &from, to, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

INLINE void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* A bell is non-zero while its owner sleeps, or is about to. */
HIDDEN void bell_arm(uint32_t *bell, bool armed);
HIDDEN void bell_wake(uint32_t *bell);

/* Call after publishing. Without the fence, the owner can fall asleep unseen in the instant that
 * the counter takes to reach it, and oversleeps by one nap. Only crowded nodes sleep often enough
 * for that to cost more than the fence. */
INLINE void bell_ring(uint32_t *bell, bool crowded) {
    uint32_t armed = crowded ? __atomic_fetch_or(bell, 0, __ATOMIC_SEQ_CST)
                             : __atomic_load_n(bell, __ATOMIC_RELAXED);
    if (armed) bell_wake(bell);
}

extern HIDDEN int64_t jitter_ns;

INLINE void jitter(void) {
    if (__builtin_expect(jitter_ns != 0, 0)) ph_jitter();
}

#endif
