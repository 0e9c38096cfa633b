/* How a block's threads divide its planes of zones, and combine what they find. */
#ifdef _OPENMP
#include <omp.h>
#else
INLINE int omp_get_thread_num(void) { return 0; }
INLINE int omp_get_num_threads(void) { return 1; }
#endif

typedef struct {
    int64_t first, end;
} planes;

/* Every thread has at least one plane. */
INLINE int team_size(const lulesh_block *b) {
    return b->threads < b->size[Z] ? b->threads : (int)b->size[Z];
}

INLINE planes my_planes(const lulesh_block *b) {
    const int me = omp_get_thread_num(), threads = omp_get_num_threads();
    return (planes){b->size[Z] * me / threads, b->size[Z] * (me + 1) / threads};
}

static void report(const lulesh_block *b, int finding, double value) {
#pragma omp critical(lulesh_found)
    b->found[finding] = fmin(b->found[finding], value);
}
