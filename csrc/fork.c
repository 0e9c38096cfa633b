/* What a forked child needs: memory of its own in the place of shared windows, and a way out. */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

void ph_mirror(uintptr_t copy, uintptr_t original, int64_t bytes) {
    /* What is left unwritten stays shared with earlier children, or takes no memory at all. */
    enum { CHUNK = 1 << 16 };
    for (int64_t at = 0; at < bytes; at += CHUNK) {
        const size_t size = (size_t)(bytes - at < CHUNK ? bytes - at : CHUNK);
        char *to = (char *)copy + at;
        const char *from = (const char *)original + at;
        if (memcmp(to, from, size)) memcpy(to, from, size);
    }
}

bool ph_detach(uintptr_t window, int64_t bytes, uintptr_t own, int64_t own_bytes, uintptr_t copy) {
    const int fresh = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    const size_t size = (size_t)own_bytes;
    void *zeros = mmap((void *)window, (size_t)bytes, PROT_READ | PROT_WRITE, fresh, -1, 0);
    if (zeros == MAP_FAILED) copy = 0;
    if (!size) return true;
#ifdef MREMAP_FIXED
    if (copy && mremap((void *)copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, own) != MAP_FAILED)
        return true;
#endif
    mprotect((void *)own, size, PROT_NONE); /* a crash is better than wrong numbers */
    return false;
}

static int exit_status;

void ph_set_exit_status(int status) { exit_status = status; }

void ph_exit_now(void) {
    fflush(NULL);
    _exit(exit_status);
}
