/* Preloaded, this makes madvise answer as Linux did before 5.14. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FIRST_NEW_ADVICE = 22 };

int madvise(void *address, size_t bytes, int advice) {
    if (advice < FIRST_NEW_ADVICE) return (int)syscall(SYS_madvise, address, bytes, advice);
    errno = EINVAL;
    return -1;
}
