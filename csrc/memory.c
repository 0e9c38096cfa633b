/* Mapping memory. Python's mmap would hold a descriptor for each mapping, and cannot align one. */
#define _GNU_SOURCE
#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core.h"

/* Linux 5.14 and 6.1 have these, whatever the headers say. Older kernels answer EINVAL. */
enum { ADVISE_POPULATE_WRITE = 23, ADVISE_COLLAPSE = 25 };

INLINE uintptr_t round_up(uintptr_t value, uintptr_t unit) {
    return (value + unit - 1) / unit * unit;
}

void *ph_map(int fd, int64_t bytes) {
    /* A file can use huge pages only where its offsets and the addresses are aligned alike. */
    const size_t size = round_up((uintptr_t)bytes, (uintptr_t)getpagesize());
    const size_t slack = size >= PH_HUGE_PAGE ? PH_HUGE_PAGE : 0;
    char *room = mmap(NULL, size + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return NULL;
    const size_t head = slack ? round_up((uintptr_t)room, slack) - (uintptr_t)room : 0;
    char *start = room + head;
    const int kind = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    if (mmap(start, size, PROT_READ | PROT_WRITE, kind | MAP_FIXED, fd, 0) == MAP_FAILED) {
        munmap(room, size + slack);
        return NULL;
    }
    if (head) munmap(room, head);
    if (slack > head) munmap(start + size, slack - head);
#ifdef MADV_HUGEPAGE
    if (slack) madvise(start, size, MADV_HUGEPAGE);
#endif
    return start;
}

void ph_unmap(void *address, int64_t bytes) {
    unshare_window((uintptr_t)address);
    munmap(address, (size_t)bytes);
}

/* Where the kernel has no such advice, it reads a byte of each page for us, into a pipe. A page that
 * shared memory has no room for then gives EFAULT, where our own read would give SIGBUS. */
static bool touch_pages(uintptr_t at, uintptr_t end) {
    enum { BATCH = 512 };
    struct iovec pages[BATCH];
    char sink[BATCH];
    int ends[2];
    if (pipe(ends)) return false;
    bool backed = true;
    while (backed && at < end) {
        int count = 0;
        for (; count < BATCH && at < end; count++, at += (uintptr_t)getpagesize())
            pages[count] = (struct iovec){(void *)at, 1};
        backed = writev(ends[1], pages, count) == count && read(ends[0], sink, BATCH) == count;
    }
    close(ends[0]);
    close(ends[1]);
    return backed;
}

bool ph_populate(uintptr_t address, int64_t bytes) {
    const uintptr_t start = address - address % (uintptr_t)getpagesize();
    const uintptr_t end = address + (uintptr_t)bytes;
    return !madvise((void *)start, end - start, ADVISE_POPULATE_WRITE) ||
           (errno == EINVAL && touch_pages(start, end));
}

void ph_collapse(uintptr_t address, int64_t bytes) {
    /* The kernel collapses only ranges that hold a page, and zeroes the rest itself, which is
     * quicker than faulting in small pages for it to copy. */
    const uintptr_t end = address + (uintptr_t)bytes;
    for (uintptr_t at = round_up(address, PH_HUGE_PAGE); at + PH_HUGE_PAGE <= end;
         at += PH_HUGE_PAGE)
        if (!ph_populate(at, 1) || madvise((void *)at, PH_HUGE_PAGE, ADVISE_COLLAPSE)) return;
}
