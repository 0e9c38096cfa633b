/* Frames of bytes that show by themselves when they have arrived. channel.c says how. */
#ifndef PGASHALO_CHANNEL_H
#define PGASHALO_CHANNEL_H

#include "core.h"

/* Even an empty frame takes a block. */
INLINE int64_t blocks_for(int64_t bytes) { return bytes ? (bytes - 1) / PH_BLOCK_DATA + 1 : 1; }

/* Whether MPI lets a frame be sent now. That the other end has room is the caller's concern. */
HIDDEN bool channel_is_free(ph_channel *channel, int64_t bytes, int32_t *error);
/* Send `head`, which is shorter than a block, and then `body`, as one frame. */
HIDDEN void channel_send(ph_channel *channel, const void *head, int64_t head_bytes,
                         const char *body, int64_t bytes, int32_t *error);
/* Complete the requests of the blocks before `position`, as far as that goes. */
HIDDEN void channel_release(ph_channel *channel, uint64_t position, int32_t *error);
/* Push along what was sent, and say whether all of it has left. */
HIDDEN bool channel_settle(ph_channel *channel, int manner, int32_t *error);
/* Complete all that was sent at the other end, which must be in MPI. */
HIDDEN void channel_close(ph_channel *channel);

/* Whether the next frame has begun to arrive. If so, `head` gets its first bytes. */
HIDDEN bool channel_peek(const ph_channel *channel, void *head, int64_t head_bytes);
/* Copy out what has arrived of the next frame, without its head, and say whether that was all. */
HIDDEN bool channel_receive(ph_channel *channel, int64_t head_bytes, char *body, int64_t bytes);

#endif
