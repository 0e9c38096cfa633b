/* What the files of a segment share. */
#ifndef PGASHALO_SEGMENT_H
#define PGASHALO_SEGMENT_H

#include "progress.h"

INLINE uint32_t *slots_of(uint32_t *table) { return table + PH_BELL_BYTES / sizeof *table; }

INLINE const ph_target *own_target(const ph_segment *segment) {
    return &segment->target[segment->operation.site->rank];
}

/* Publishes all that this thread has written, and wakes those who sleep on the table. */
HIDDEN void set_slot(uint32_t *table, int64_t slot, uint32_t value);
/* A slot of [first, end) that is not zero, looking from `start` on; or -1. */
HIDDEN int64_t find_slot(uint32_t *table, int64_t first, int64_t end, int64_t start);
HIDDEN uint32_t take_slot(uint32_t *table, int64_t slot);

/* The lanes to the ranks that are not mapped. The caller holds the segment's lock. */
HIDDEN int lanes_post(ph_segment *segment, int64_t rank, const ph_piece *piece, int64_t pieces,
                      bool reading, uint32_t slot, uint32_t value, int64_t queue);
HIDDEN bool lanes_advance(ph_operation *operation, int manner);
/* Whether a flush is due that the last caller could not make. */
HIDDEN bool lanes_want_flush(const ph_segment *segment);
/* Whether no other rank is held up if this one makes no MPI call now. */
HIDDEN bool lanes_can_wait(const ph_segment *segment);
HIDDEN bool lanes_are_reading(const ph_segment *segment);
/* The first rank, from `from` on, whose lane stands in the way of a wish; or -1. */
HIDDEN int64_t lanes_obstacle(const ph_wish *wish, int64_t from);
HIDDEN int64_t lanes_queue_size(const ph_segment *segment, int64_t queue);
/* Note that the program waits for its queues, and so cares how soon receipts come. */
HIDDEN void lanes_expect_receipts(ph_segment *segment);

#endif
