/* The clock, locks, sleeping and waking, and deliberate delays. */
#define _GNU_SOURCE
#include <limits.h>
#include <sched.h>
#include <time.h>
#ifdef __linux__
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "core.h"

enum { NS_PER_S = 1000000000, SHORTEST_SLEEP_NS = 4000 /* any sleep takes far longer */ };

int64_t ph_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

void contend(int32_t *word) {
    enum { SPINS = 200 };
    for (int k = 0; PEEK(*word) || !try_lock(word); k += k < SPINS)
        if (k < SPINS) cpu_relax();
        else sched_yield();
}

/* An exchange is a full barrier: the owner looks at its counters only after the bell is armed. */
void bell_arm(uint32_t *bell, bool armed) {
    if (bell) __atomic_exchange_n(bell, armed, __ATOMIC_SEQ_CST);
}

void bell_wake(uint32_t *bell) {
    __atomic_store_n(bell, 0, __ATOMIC_RELEASE);
#ifdef __linux__
    syscall(SYS_futex, bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
#endif
}

void ph_ring(uint32_t *bell) { bell_wake(bell); }

/* A signal ends either kind of sleep, so Python gets to see it. */
void ph_nap(uint32_t *bell, int64_t ns) {
    struct timespec span = {ns / NS_PER_S, ns % NS_PER_S};
#ifdef __linux__
    if (bell) {
        syscall(SYS_futex, bell, FUTEX_WAIT, 1, &span, NULL, 0);
        return;
    }
#endif
    (void)bell;
    nanosleep(&span, NULL);
}

int64_t jitter_ns;
static uint64_t jitter_state;

void ph_set_jitter(int64_t ns, uint64_t seed) {
    jitter_ns = ns;
    jitter_state = seed;
}

/* One step in four is delayed: if all were, no rank would get ahead of another. */
void ph_jitter(void) {
    if (!jitter_ns) return;
    const uint64_t golden = 0x9e3779b97f4a7c15u;
    uint64_t draw = __atomic_add_fetch(&jitter_state, golden, __ATOMIC_RELAXED);
    draw = (draw ^ draw >> 31) * golden >> 24;
    if (draw % 4) return;
    const int64_t delay = (int64_t)(draw / 4 % (uint64_t)jitter_ns), end = ph_now() + delay;
    if (delay >= SHORTEST_SLEEP_NS) ph_nap(NULL, delay);
    while (ph_now() < end) cpu_relax();
}
