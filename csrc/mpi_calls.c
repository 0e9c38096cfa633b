/* Calls the MPI that mpi4py has loaded, through function pointers and without mpi.h.
 *
 * So one build serves every MPI. Their binary interfaces differ in the values of constants, which
 * mpi4py tells us; in the layout of a status, which is never looked into; and in whether a handle
 * is an int, as in MPICH's family, or a pointer, as in Open MPI and the standard's own interface.
 */
#define _GNU_SOURCE
#include "mpi_calls.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define FUNCTIONS(X)                                                                       \
    X(Isend) X(Irecv) X(Test) X(Iprobe) X(Improbe) X(Mrecv) X(Get_count) X(Error_string)   \
    X(Is_thread_main) X(Put) X(Rput) X(Rget) X(Win_flush) X(Win_flush_local) X(Win_sync)

#define NUMBER(name) name,
#define NAME(name) "MPI_" #name,
enum { FUNCTIONS(NUMBER) FUNCTION_COUNT };
static const char *const NAMES[] = {FUNCTIONS(NAME)};

static void (*table[FUNCTION_COUNT])(void);
static ph_mpi_facts mpi;
static bool running;

typedef struct {
    int64_t opaque[8];
} status; /* larger than any MPI's */

/* A handle that MPI reads or writes through a pointer. */
typedef union {
    uint32_t narrow;
    uintptr_t wide;
} slot;

INLINE bool narrow(void) { return mpi.handle_bytes == sizeof(uint32_t); }
INLINE slot slot_of(ph_handle h) { return narrow() ? (slot){.narrow = h} : (slot){.wide = h}; }
INLINE ph_handle handle_in(slot s) { return narrow() ? s.narrow : s.wide; }

/* Call a function whose `parameters` have H for the type of a handle. */
#define CALL_WITH(handle, name, parameters, ...)         \
    ({                                                   \
        typedef handle H __attribute__((unused));        \
        ((int(*) parameters)table[name])(__VA_ARGS__);   \
    })
#define CALL(...) (narrow() ? CALL_WITH(uint32_t, __VA_ARGS__) : CALL_WITH(uintptr_t, __VA_ARGS__))

static void after_fork(void) { running = false; }

const char *ph_load_mpi(const char *path, const ph_mpi_facts *facts) {
    if (facts->handle_bytes != sizeof(uint32_t) && facts->handle_bytes != sizeof(uintptr_t))
        return "handles that are ints or pointers";
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    for (int k = 0; k < FUNCTION_COUNT; k++) {
        /* In the linker's order, so that a preloaded profiler sees these calls too. */
        void *function = dlsym(RTLD_DEFAULT, NAMES[k]);
        if (!function && library) function = dlsym(library, NAMES[k]);
        if (!function) return NAMES[k];
        table[k] = (void (*)(void))function;
    }
    mpi = *facts;
    if (!running) pthread_atfork(NULL, NULL, after_fork);
    running = true;
    return NULL;
}

bool may_call_mpi(void) {
    static _Thread_local int is_main = -1;
    if (!running || mpi.serialized) return running;
    if (is_main < 0) CALL(Is_thread_main, (int *), &is_main);
    return is_main > 0;
}

bool threads_may_call_mpi_at_once(void) { return running && mpi.multiple; }

INLINE bool succeeded(int code, int32_t *error) {
    if (code && !*error) *error = code;
    return !code;
}

static ph_handle message(int function, ph_handle comm, int rank, int tag, const void *data,
                         int64_t bytes, int32_t *error) {
    slot request = {0};
    const int code = CALL(function, (const void *, int, H, int, int, H, slot *), data, (int)bytes,
                          mpi.byte, rank, tag, comm, &request);
    return succeeded(code, error) ? handle_in(request) : 0;
}

ph_handle mpi_send(ph_handle comm, int rank, int tag, const void *data, int64_t bytes,
                   int32_t *error) {
    return message(Isend, comm, rank, tag, data, bytes, error);
}

ph_handle mpi_receive(ph_handle comm, int rank, int tag, void *data, int64_t bytes,
                      int32_t *error) {
    return message(Irecv, comm, rank, tag, data, bytes, error);
}

bool mpi_test(ph_handle *request, int32_t *error) {
    if (!*request) return true;
    slot given = slot_of(*request);
    status unused;
    int complete = 0;
    const int code = CALL(Test, (slot *, int *, status *), &given, &complete, &unused);
    if (!succeeded(code, error) || complete) *request = 0;
    return !*request;
}

bool mpi_probe(ph_handle comm) {
    status unused;
    int found = 0;
    CALL(Iprobe, (int, int, H, int *, status *), mpi.any_source, mpi.any_tag, comm, &found,
         &unused);
    return found;
}

void *mpi_take(ph_handle comm, int64_t *bytes) {
    slot matched = {0};
    status about;
    int found = 0, count = 0;
    CALL(Improbe, (int, int, H, int *, slot *, status *), mpi.any_source, mpi.any_tag, comm, &found,
         &matched, &about);
    if (!found) return NULL;
    CALL(Get_count, (const status *, H, int *), &about, mpi.byte, &count);
    void *data = malloc((size_t)count + 1);
    if (data)
        CALL(Mrecv, (void *, int, H, slot *, status *), data, count, mpi.byte, &matched, &about);
    *bytes = count;
    return data;
}

void mpi_describe(int32_t error, char *text, int64_t size) {
    char full[4096] = ""; /* no MPI's longest message is longer */
    int length = 0;
    CALL(Error_string, (int, char *, int *), error, full, &length);
    snprintf(text, (size_t)size, "an MPI call has failed: %.*s", length, full);
}

static ph_handle transfer(int function, ph_window *window, int rank, int64_t at, const void *data,
                          int64_t bytes, int32_t *error) {
    slot request = {0};
    __atomic_fetch_add(&window->pending, 1, __ATOMIC_RELAXED);
    const int code =
        CALL(function, (const void *, int, H, int, intptr_t, int, H, H, slot *), data, (int)bytes,
             mpi.byte, rank, at, (int)bytes, mpi.byte, window->win, &request);
    if (succeeded(code, error)) return handle_in(request);
    __atomic_fetch_sub(&window->pending, 1, __ATOMIC_RELAXED);
    return 0;
}

ph_handle window_put(ph_window *window, int rank, int64_t at, const void *data, int64_t bytes,
                     int32_t *error) {
    return transfer(Rput, window, rank, at, data, bytes, error);
}

ph_handle window_get(ph_window *window, int rank, int64_t at, void *data, int64_t bytes,
                     int32_t *error) {
    return transfer(Rget, window, rank, at, data, bytes, error);
}

/* Within a node, MPICH keeps a record of each request until the next flush of any kind. Some
 * flushes wait for every target, so this one is made only when nothing is under way. */
bool window_test(ph_window *window, ph_handle *request, int32_t *error) {
    enum { RECORDS = 256 };
    if (!*request) return true;
    if (!mpi_test(request, error)) return false;
    const bool last = __atomic_sub_fetch(&window->pending, 1, __ATOMIC_RELAXED) == 0;
    if (window->forgetful) return true;
    POKE(window->uses, (int32_t)least(PEEK(window->uses) + 1, RECORDS));
    if (last && PEEK(window->uses) == RECORDS) {
        POKE(window->uses, 0);
        succeeded(CALL(Win_flush_local, (int, H), window->rank, window->win), error);
    }
    return true;
}

void window_store(ph_window *window, int rank, int64_t at, const void *data, int64_t bytes,
                  int32_t *error) {
    succeeded(CALL(Put, (const void *, int, H, int, intptr_t, int, H, H), data, (int)bytes,
                   mpi.byte, rank, at, (int)bytes, mpi.byte, window->win),
              error);
}

void window_flush(ph_window *window, int rank, int32_t *error) {
    succeeded(CALL(Win_flush, (int, H), rank, window->win), error);
}

void window_sync(ph_window *window) { CALL(Win_sync, (H), window->win); }
