/* The shared windows that hold users' arrays, by their names on the node and their addresses here.
 *
 * With them, a rank tells its neighbours where the arrays of a call lie. A program has few windows
 * in use at a time, and one that is found moves to the front.
 */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "core.h"

typedef struct share {
    struct share *next;
    uint64_t window;
    uintptr_t address, bytes;
} share;

static share *first;
static int32_t table_lock, pins;

static void before_fork(void) { lock(&table_lock); }
static void in_parent(void) { unlock(&table_lock); }
static void in_child(void) { table_lock = pins = 0; }

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

bool ph_share(uint64_t window, uintptr_t address, int64_t bytes) {
    share *added = malloc(sizeof *added);
    if (!added) return false;
    lock(&table_lock);
    *added = (share){first, window, address, (uintptr_t)bytes};
    first = added;
    unlock(&table_lock);
    return true;
}

/* The window of that name, or else the one that holds `address`. The caller holds the lock. */
static share *bring_forward(uint64_t window, uintptr_t address) {
    for (share **link = &first, *found; (found = *link); link = &found->next)
        if (window ? found->window == window : address - found->address < found->bytes) {
            *link = found->next;
            found->next = first;
            return first = found;
        }
    return NULL;
}

bool locate_in_windows(uintptr_t address, ph_spot *spot) {
    lock(&table_lock);
    const share *found = bring_forward(0, address);
    if (found) *spot = (ph_spot){found->window, (int64_t)(address - found->address)};
    unlock(&table_lock);
    return found;
}

uintptr_t find_window(uint64_t window) {
    lock(&table_lock);
    const share *found = bring_forward(window, 0);
    const uintptr_t address = found ? found->address : 0;
    unlock(&table_lock);
    return address;
}

void pin_windows(void) { __atomic_fetch_add(&pins, 1, __ATOMIC_RELAXED); }
void unpin_windows(void) { __atomic_fetch_sub(&pins, 1, __ATOMIC_RELEASE); }

/* Whoever found the window had pinned it before taking the lock, so is counted by now. */
void unshare_window(uintptr_t address) {
    lock(&table_lock);
    share *found = bring_forward(0, address);
    if (found) first = found->next;
    unlock(&table_lock);
    while (found && __atomic_load_n(&pins, __ATOMIC_ACQUIRE)) sched_yield();
    free(found);
}
