/* Preloaded for Debian's MPICH 4.0, whose waiting ranks never give up their core. Where the tests
 * have more ranks than cores, each collective call would take a time slice of the scheduler. */
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker) {
    static unsigned (*progress)(void *);
    if (!progress) progress = dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_progress");
    const unsigned events = progress(worker);
    if (!events) sched_yield();
    return events;
}
