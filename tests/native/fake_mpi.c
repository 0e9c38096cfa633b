/* An MPI for the threads of one process, and as unkind as the standard allows.
 *
 * The bytes of a Put land in any order, and after those of later Puts. One without a request lands
 * only when it is flushed, and on a lazy window so does every other. Handles are pointers. A
 * communicator is the number of the calling rank, and a window is its `fake_window`.
 */
#include "fake_mpi.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct job {
    struct job *next;
    enum { SEND, RECEIVE, PUT, GET } kind;
    int from, to, tag;
    const fake_window *window;
    char *data, *place;
    int bytes;
    bool done, needs_flush, released, halved;
} job;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static job *jobs, **end = &jobs;
static unsigned seed = 1;

static job *add(job description) {
    job *added = malloc(sizeof *added);
    *added = description;
    pthread_mutex_lock(&mutex);
    *end = added;
    end = &added->next;
    pthread_mutex_unlock(&mutex);
    return added;
}

/* Every other byte at first, and the rest in a later call. */
static void land(job *put) {
    for (int k = !put->halved; k < put->bytes; k += 2)
        __atomic_store_n(put->place + k, put->data[k], __ATOMIC_RELEASE);
    put->done = put->halved;
    put->halved = true;
}

static void match(job *receive) {
    for (job *send = jobs; send; send = send->next)
        if (send->kind == SEND && !send->done && send->from == receive->from &&
            send->to == receive->to && send->tag == receive->tag) {
            if (send->bytes) memcpy(receive->data, send->data, (size_t)send->bytes);
            send->done = receive->done = true;
            return;
        }
}

static void progress(void) {
    for (job **link = &jobs, *each; (each = *link);) {
        const bool now = !each->done && (rand_r(&seed) >> 8) % 4;
        if (each->kind == RECEIVE && !each->done) match(each);
        if (each->kind == PUT && now && !each->needs_flush) land(each);
        if (each->kind == GET && now) {
            for (int k = 0; k < each->bytes; k++)
                each->data[k] = __atomic_load_n(each->place + k, __ATOMIC_ACQUIRE);
            each->done = true;
        }
        if (!each->done || !each->released) {
            link = &each->next;
            continue;
        }
        if (!(*link = each->next)) end = link;
        if (each->kind == PUT) free(each->data);
        free(each);
    }
}

int MPI_Isend(char *data, int bytes, void *type, int to, int tag, intptr_t comm, job **request) {
    *request = add((job){.kind = SEND, (int)comm - 1, to, tag, .data = data, .bytes = bytes});
    return 0;
}

int MPI_Irecv(char *data, int bytes, void *type, int from, int tag, intptr_t comm, job **request) {
    *request = add((job){.kind = RECEIVE, from, (int)comm - 1, tag, .data = data, .bytes = bytes});
    return 0;
}

static job *put(const char *data, int bytes, int to, intptr_t at, const fake_window *window,
                bool has_request) {
    return add((job){.kind = PUT, .to = to, .window = window, .bytes = bytes,
                     .data = memcpy(malloc((size_t)bytes), data, (size_t)bytes),
                     .place = window->memory[to] + at, .released = !has_request,
                     .needs_flush = !has_request || window->lazy});
}

int MPI_Put(char *data, int bytes, void *type, int to, intptr_t at, int count, void *kind,
            fake_window *window) {
    put(data, bytes, to, at, window, false);
    return 0;
}

int MPI_Rput(char *data, int bytes, void *type, int to, intptr_t at, int count, void *kind,
             fake_window *window, job **request) {
    *request = put(data, bytes, to, at, window, true);
    return 0;
}

int MPI_Rget(char *data, int bytes, void *type, int from, intptr_t at, int count, void *kind,
             fake_window *window, job **request) {
    *request =
        add((job){.kind = GET, .data = data, .bytes = bytes, .place = window->memory[from] + at});
    return 0;
}

/* A Put has been copied, so its request is complete before it has even left. */
int MPI_Test(job **request, int *complete, void *status) {
    pthread_mutex_lock(&mutex);
    progress();
    *complete = (*request)->released = (*request)->done || (*request)->kind == PUT;
    pthread_mutex_unlock(&mutex);
    return 0;
}

int MPI_Iprobe(int source, int tag, intptr_t comm, int *found, void *status) {
    pthread_mutex_lock(&mutex);
    progress();
    pthread_mutex_unlock(&mutex);
    return *found = 0;
}

int MPI_Win_flush(int to, fake_window *window) {
    pthread_mutex_lock(&mutex);
    for (job *each = jobs; each && !window->ignores_flush; each = each->next)
        while (each->kind == PUT && each->window == window && each->to == to && !each->done)
            land(each);
    pthread_mutex_unlock(&mutex);
    return 0;
}

int MPI_Win_flush_local(int to, fake_window *window) { return 0; }
int MPI_Win_sync(fake_window *window) { return 0; }
int MPI_Is_thread_main(int *is_main) { return !(*is_main = 1); }

/* No rank leaves, and nothing fails. */
int MPI_Improbe(void) { abort(); }
int MPI_Mrecv(void) { abort(); }
int MPI_Get_count(void) { abort(); }
int MPI_Error_string(void) { abort(); }
