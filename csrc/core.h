/* Shared by the core's C files, and hidden from Python. */
#ifndef PGASHALO_CORE_H
#define PGASHALO_CORE_H

#include "api.h"
#include "simd/levels.h"

INLINE char *resolve(ph_place place, bool odd, const uintptr_t *bases) {
    return (char *)(bases[place.base] + (uintptr_t)(place.offset + (odd ? place.flip : 0)));
}

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/* Where step i of loop `level` lies, in bytes from the loop's start. */
INLINE int64_t dst_step(const ph_move *move, int level, int64_t i) {
    return level == 0 && move->dst_index ? move->dst_index[i] : i * move->dim[level].dst_stride;
}

INLINE int64_t src_step(const ph_move *move, int level, int64_t i) {
    return level == 0 && move->src_index ? move->src_index[i] : i * move->dim[level].src_stride;
}

HIDDEN void copy_long(char *dst, const char *src, int64_t bytes); /* like memmove */
HIDDEN void reduce_move(const ph_move *move, int op, bool odd, const uintptr_t *to,
                        const uintptr_t *from);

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

/* A lock is held briefly, but its holder may share a core with the thread that wants it. */
INLINE bool try_lock(int32_t *word) { return !__atomic_exchange_n(word, 1, __ATOMIC_ACQUIRE); }

HIDDEN void contend(int32_t *word);

INLINE void lock(int32_t *word) {
    if (!try_lock(word)) contend(word);
}

INLINE void unlock(int32_t *word) { __atomic_store_n(word, 0, __ATOMIC_RELEASE); }

/* For what other threads may change, where nothing else hangs on the value. */
#define PEEK(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define POKE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELAXED)

/* A bell is non-zero while its owners sleep, or are about to. */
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

/* While the windows are pinned, none is unmapped. `find_window` gives 0 for an unknown one. */
HIDDEN bool locate_in_windows(uintptr_t address, ph_spot *spot);
HIDDEN void pin_windows(void), unpin_windows(void), unshare_window(uintptr_t address);
HIDDEN uintptr_t find_window(uint64_t window);

#endif
