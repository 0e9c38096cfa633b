/* Strided and indexed copies.
 *
 * Halo faces are mostly short runs, for which a call to memcpy costs more than the copy. So the
 * loops are compiled once for each class of run length, with the copy inlined. They leave
 * prefetching to the processor: doing it here measures slower.
 */
#include <string.h>

#include "core.h"

enum {
    VECTOR = 32,     /* bytes */
    LONG_RUN = 4096, /* from here on, memcpy is at least as fast as a loop */
};

/* How a run is copied: as one word, as two that may overlap, in a loop, or by the library. */
enum method { ONE_WORD, TWO_WORDS, LOOP, LIBRARY };

typedef char vector __attribute__((vector_size(VECTOR), aligned(1), may_alias));

/* Above the size of a core's cache, glibc on AMD gives up string instructions for a loop, which
 * is half as fast when the lines belong to another core. So long copies go in parts. */
VECTORISED void copy_long(char *dst, const char *src, int64_t bytes) {
    enum { PART = 256 << 10 };
    const bool backwards = (uintptr_t)dst - (uintptr_t)src < (uint64_t)bytes; /* they overlap */
    const int64_t part = backwards ? bytes : PART;
    for (int64_t at = 0; at < bytes; at += part)
        memmove(dst + at, src + at, (size_t)(bytes - at < part ? bytes - at : part));
}

INLINE void copy_word(char *dst, const char *src, int word) {
    if (word == VECTOR)
        *(vector *)dst = *(const vector *)src;
    else
        memcpy(dst, src, (size_t)word);
}

INLINE void copy_run(char *dst, const char *src, int64_t run, enum method method, int word) {
    if (method == LIBRARY) {
        copy_long(dst, src, run);
        return;
    }
    copy_word(dst, src, word);
    if (method == LOOP)
        for (int64_t at = word; at < run - word; at += word) {
            copy_word(dst + at, src + at, word);
            __asm__(""); /* keeps the compiler from turning the loop back into memcpy */
        }
    if (method != ONE_WORD) copy_word(dst + run - word, src + run - word, word);
}

/* Both boxes of a move, at some depth in its loops. The second is unused if there is one way. */
typedef struct {
    char *dst[2];
    const char *src[2];
} cursor;

INLINE cursor shifted(cursor at, int64_t dst, int64_t src) {
    return (cursor){{at.dst[0] + dst, at.dst[1] + dst}, {at.src[0] + src, at.src[1] + src}};
}

/* The two innermost loops. */
INLINE void copy_plane(const ph_move *move, cursor at, int ways, enum method method, int word) {
    const int level = move->dims - 2;
    const int64_t rows = move->dim[level].count, run = move->run;
    const ph_dim inner = move->dim[level + 1];

    for (int64_t row = 0; row < rows; row++) {
        cursor here = shifted(at, dst_step(move, level, row), src_step(move, level, row));
        for (int64_t i = 0; i < inner.count; i++) {
            const int64_t dst = i * inner.dst_stride, src = i * inner.src_stride;
            for (int way = 0; way < ways; way++)
                copy_run(here.dst[way] + dst, here.src[way] + src, run, method, word);
        }
    }
}

/* An index list of single runs, as a mesh has. A store might alias the move, so the compiler
 * would read its fields again for each run unless they are copied first. */
INLINE void copy_listed(const ph_move *move, cursor at, enum method method, int word) {
    const int64_t *const dst_index = move->dst_index, *const src_index = move->src_index;
    const int64_t run = move->run;
    const ph_dim rows = move->dim[0];
    for (int64_t i = 0; i < rows.count; i++)
        copy_run(at.dst[0] + (dst_index ? dst_index[i] : i * rows.dst_stride),
                 at.src[0] + (src_index ? src_index[i] : i * rows.src_stride), run, method, word);
}

INLINE void copy_ways(const ph_move *move, cursor at, enum method method, int word) {
    if (move->ways == 2)
        copy_plane(move, at, 2, method, word);
    else if (move->dims == 2 && move->dim[1].count == 1)
        copy_listed(move, at, method, word);
    else
        copy_plane(move, at, 1, method, word);
}

static void copy_innermost(const ph_move *move, const cursor *from) {
    const int64_t run = move->run;
    const cursor at = *from;
    if (run == 8) copy_ways(move, at, ONE_WORD, 8);
    else if (run >= LONG_RUN) copy_ways(move, at, LIBRARY, 0);
    else if (run > 2 * VECTOR) copy_ways(move, at, LOOP, VECTOR);
    else if (run >= VECTOR) copy_ways(move, at, TWO_WORDS, VECTOR);
    else if (run >= 16) copy_ways(move, at, TWO_WORDS, 16);
    else if (run > 8) copy_ways(move, at, TWO_WORDS, 8);
    else if (run > 4) copy_ways(move, at, TWO_WORDS, 4);
    else if (run == 4) copy_ways(move, at, ONE_WORD, 4);
    else if (run >= 2) copy_ways(move, at, TWO_WORDS, 2);
    else copy_ways(move, at, ONE_WORD, 1);
}

static void copy_outer(const ph_move *move, int level, cursor at) {
    for (int64_t i = 0; i < move->dim[level].count; i++) {
        cursor here = shifted(at, dst_step(move, level, i), src_step(move, level, i));
        if (level + 3 == move->dims)
            copy_innermost(move, &here);
        else
            copy_outer(move, level + 1, here);
    }
}

VECTORISED void ph_run(const ph_moves *moves, int op, bool odd, const uintptr_t *to,
                       const uintptr_t *from) {
    for (int64_t k = 0; k < moves->count; k++) {
        const ph_move *move = &moves->move[k];
        if (op != PH_REPLACE) {
            reduce_move(move, op, odd, to, from);
            continue;
        }
        const int last = move->ways - 1;
        cursor at = {{resolve(move->dst[0], odd, to), resolve(move->dst[last], odd, to)},
                     {resolve(move->src[0], odd, from), resolve(move->src[last], odd, from)}};
        if (move->dims == 2)
            copy_innermost(move, &at);
        else
            copy_outer(move, 0, at);
    }
}
