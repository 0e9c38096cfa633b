/* Preloaded, this gives any MPI one of the faults that windows are known to have.
 *
 * Every argument is passed on as a whole word, whatever the width of MPI's handles. A Put that is
 * held back, or a Get that is never answered, gets the request of a harmless stand-in.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef intptr_t word;
typedef int function(word, word, word, word, word, word, word, word, word);

static void *library;
static char fault[32];
static struct {
    word data, count, type, rank, at, win;
} held[4096];
static int holding, ever_held;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void attach_to(const char *path) { library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD); }
void set_fault(const char *name) { strcpy(fault, name), ever_held = 0; }
int puts_held(void) { return ever_held; }

static int has(const char *name) { return !strcmp(fault, name); }

static int call(const char *name, const word a[9]) {
    return ((function *)dlsym(library, name))(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8]);
}

#define REAL(name, ...) call("PMPI_" #name, (word[9]){__VA_ARGS__})

/* The copies of the data are never freed, as the Puts may need them for some time. */
static void let_go(word win) {
    pthread_mutex_lock(&mutex);
    int kept = 0;
    for (int k = 0; k < holding; k++)
        if ((uint32_t)held[k].win != (uint32_t)win) held[kept++] = held[k];
        else REAL(Put, held[k].data, held[k].count, held[k].type, held[k].rank, held[k].at,
                  held[k].count, held[k].type, held[k].win);
    holding = kept;
    pthread_mutex_unlock(&mutex);
}

int MPI_Rput(word data, int count, word type, word rank, word at, word again, word kind, word win,
             word request) {
    static char sink;
    if (!has("a get") && !has("a flush"))
        return REAL(Rput, data, count, type, rank, at, again, kind, win, request);
    pthread_mutex_lock(&mutex);
    held[holding++] = (__typeof__(held[0])){(word)memcpy(malloc(count), (void *)data, count), count,
                                            type, rank, at, win};
    ever_held++;
    pthread_mutex_unlock(&mutex);
    return REAL(Rget, (word)&sink, 1, type, rank, at, 1, type, win, request);
}

static int nothing(void) { return 0; }

int MPI_Rget(word data, word count, word type, word rank, word at, word again, word kind, word win,
             word request) {
    if (has("no answer"))
        return REAL(Grequest_start, (word)nothing, (word)nothing, (word)nothing, 0, request);
    if (has("a get")) let_go(win);
    return REAL(Rget, data, count, type, rank, at, again, kind, win, request);
}

int MPI_Win_flush(word rank, word win) {
    let_go(win);
    return REAL(Win_flush, rank, win);
}

int MPI_Win_allocate(word bytes, word unit, word info, word comm, word base, word win) {
    enum { SOME_ERROR = 13 };
    return has("no window") ? SOME_ERROR : REAL(Win_allocate, bytes, unit, info, comm, base, win);
}

/* mpi4py calls MPI 4's forms with long counts where they exist. Ours are short. */
int MPI_Rput_c() __attribute__((alias("MPI_Rput")));
int MPI_Rget_c() __attribute__((alias("MPI_Rget")));
int MPI_Win_allocate_c() __attribute__((alias("MPI_Win_allocate")));
