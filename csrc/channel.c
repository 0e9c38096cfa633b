/* A notified write in one trip: the data, and the sign that it has arrived, are the same bytes.
 *
 * MPI does not order the bytes of a Put, so no flag behind them can vouch for them, and a checksum
 * passes early when the missing bytes equal the stale ones. But in the unified memory model a load
 * may poll a byte, and a byte that has changed stays so. So every byte carries its own flag: seven
 * bits of data, and a phase bit that flips each time that the ring comes round. Every byte of the
 * ring is written once in each lap, and a sender laps only what the receiver has taken. A byte that
 * shows this lap's phase is therefore this lap's. tests/models/channel.pml checks that.
 *
 * A block is eight vectors. Seven hold the low bits of seven vectors of data, and the last gathers
 * their top bits.
 */
#include "channel.h"

#include <string.h>

#include "mpi_calls.h"
#include "progress.h"

typedef uint64_t lanes __attribute__((vector_size(16), aligned(1), may_alias));

enum { DATA_VECTORS = PH_BLOCK_DATA / sizeof(lanes) };
static const uint64_t TOP_BITS = 0x8080808080808080u;

/* A new ring holds zeros, so the first lap has the bit set. */
INLINE uint64_t phase_at(uint64_t position, int64_t blocks) {
    return position / (uint64_t)blocks % 2 ? 0 : TOP_BITS;
}

/* A block of a ring, and the phase that it has in the lap at hand. */
typedef struct {
    char *block, *start, *end;
    uint64_t phase;
} ring_cursor;

INLINE ring_cursor cursor_at(char *ring, int64_t blocks, uint64_t position) {
    return (ring_cursor){ring + position % (uint64_t)blocks * PH_BLOCK, ring,
                         ring + blocks * PH_BLOCK, phase_at(position, blocks)};
}

INLINE void step(ring_cursor *at) {
    at->block += PH_BLOCK;
    if (at->block == at->end) {
        at->block = at->start;
        at->phase ^= TOP_BITS;
    }
}

INLINE void encode(ring_cursor at, const char *data) {
    lanes *block = (lanes *)at.block, gathered = {at.phase, at.phase};
    UNROLLED (int k = 0; k < DATA_VECTORS; k++) {
        const lanes bytes = ((const lanes *)data)[k];
        block[k] = (bytes & ~TOP_BITS) | at.phase;
        gathered |= (bytes & TOP_BITS) >> (k + 1);
    }
    block[DATA_VECTORS] = gathered;
}

/* Each byte is read once, so its phase and its data belong together. */
INLINE lanes poll_vector(const char *block, int k) {
#ifdef __SANITIZE_THREAD__ /* which knows a deliberate race only by its atomics */
    const uint64_t *words = (const uint64_t *)block + 2 * k;
    return (lanes){__atomic_load_n(words, __ATOMIC_ACQUIRE),
                   __atomic_load_n(words + 1, __ATOMIC_ACQUIRE)};
#else
    return ((const volatile lanes *)block)[k];
#endif
}

/* Writes nothing unless the whole block has arrived. */
INLINE bool decode(ring_cursor at, char *data) {
    const lanes gathered = poll_vector(at.block, DATA_VECTORS);
    lanes bytes[DATA_VECTORS], wrong = gathered ^ at.phase;
    UNROLLED (int k = 0; k < DATA_VECTORS; k++) {
        bytes[k] = poll_vector(at.block, k);
        wrong |= bytes[k] ^ at.phase;
    }
    if ((wrong[0] | wrong[1]) & TOP_BITS) return false;
    UNROLLED (int k = 0; k < DATA_VECTORS; k++)
        ((lanes *)data)[k] = (bytes[k] & ~TOP_BITS) | (gathered << (k + 1) & TOP_BITS);
    return true;
}

static void put(ph_channel *channel, int64_t blocks, int32_t *error) {
    const int64_t at = (int64_t)(channel->sent % (uint64_t)channel->out_blocks) * PH_BLOCK;
    const uint32_t newest = (channel->oldest + channel->requests++) % PH_CHANNEL_REQUESTS;
    channel->put[newest].request = window_put(channel->window, channel->rank, channel->there + at,
                                              channel->outbox + at, blocks * PH_BLOCK, error);
    channel->put[newest].end = channel->sent += (uint64_t)blocks;
}

void channel_release(ph_channel *channel, uint64_t position, int32_t *error) {
    while (channel->released < position &&
           window_test(channel->window, &channel->put[channel->oldest].request, error)) {
        channel->released = channel->put[channel->oldest].end;
        channel->oldest = (channel->oldest + 1) % PH_CHANNEL_REQUESTS;
        channel->requests--;
    }
}

/* A frame that reaches the ring's end takes two requests. */
INLINE bool fits(const ph_channel *channel, int64_t bytes) {
    return channel->requests + 2 <= PH_CHANNEL_REQUESTS &&
           (int64_t)(channel->sent - channel->released) + blocks_for(bytes) <= channel->out_blocks;
}

bool channel_is_free(ph_channel *channel, int64_t bytes, int32_t *error) {
    if (!fits(channel, bytes)) channel_release(channel, channel->sent, error);
    return fits(channel, bytes);
}

/* Some MPIs hold a Put back until a flush, which blocks while the target computes. A Get does not
 * block, and takes the Put along on those that we know. On any other, its answer at least shows
 * that the target was in MPI a moment ago, and the flush follows then. */
static bool urge(ph_channel *channel, int manner, int32_t *error) {
    ph_window *window = channel->window;
    if (!channel->probe && channel->probed == channel->flushed && channel->probed < channel->sent) {
        channel->probed = channel->sent;
        channel->probe =
            window_get(window, channel->rank, channel->there, &channel->answer, 1, error);
    }
    if (manner & STARTING || !window_test(window, &channel->probe, error)) return false;
    if (window->departure == PH_WITH_A_FLUSH && channel->flushed < channel->probed)
        window_flush(window, channel->rank, error);
    channel->flushed = channel->probed;
    return channel->flushed == channel->sent || urge(channel, STARTING, error);
}

void channel_send(ph_channel *channel, const void *head, int64_t head_bytes, const char *body,
                  int64_t bytes, int32_t *error) {
    const int64_t blocks = blocks_for(head_bytes + bytes);
    ring_cursor at = cursor_at(channel->outbox, channel->out_blocks, channel->sent);
    const int64_t before_end = least(blocks, (at.end - at.block) / PH_BLOCK);
    /* `done` is the offset in `body` of the block's first byte, and negative within the head. */
    for (int64_t k = 0, done = -head_bytes; k < blocks; k++, done += PH_BLOCK_DATA, step(&at)) {
        if (done >= 0 && done + PH_BLOCK_DATA <= bytes) {
            encode(at, body + done);
            continue;
        }
        char part[PH_BLOCK_DATA] = {0};
        const int64_t lead = done < 0 ? -done : 0, end = least(bytes, done + PH_BLOCK_DATA);
        if (lead) memcpy(part, head, (size_t)lead);
        if (bytes) memcpy(part + lead, body + done + lead, (size_t)(end - done - lead));
        encode(at, part);
    }
    jitter();
    put(channel, before_end, error);
    if (before_end < blocks) put(channel, blocks - before_end, error);
    if (channel->window->departure != PH_AT_ONCE) urge(channel, STARTING, error);
}

bool channel_settle(ph_channel *channel, int manner, int32_t *error) {
    const bool left = channel->window->departure == PH_AT_ONCE || urge(channel, manner, error);
    channel_release(channel, channel->sent, error);
    return left && !channel->requests;
}

void channel_close(ph_channel *channel) {
    int32_t error = 0;
    if (channel->sent) window_flush(channel->window, channel->rank, &error);
    while (!channel_settle(channel, PATIENT, &error)) continue;
}

bool channel_peek(const ph_channel *channel, void *head, int64_t head_bytes) {
    char part[PH_BLOCK_DATA];
    if (!decode(cursor_at(channel->inbox, channel->in_blocks, channel->taken), part)) return false;
    memcpy(head, part, (size_t)head_bytes);
    return true;
}

bool channel_receive(ph_channel *channel, int64_t head_bytes, char *body, int64_t bytes) {
    const int64_t blocks = blocks_for(head_bytes + bytes);
    int64_t k = channel->received / PH_BLOCK_DATA, done = channel->received - head_bytes;
    ring_cursor at = cursor_at(channel->inbox, channel->in_blocks, channel->taken + (uint64_t)k);
    for (; k < blocks; k++, done += PH_BLOCK_DATA, step(&at)) {
        if (done >= 0 && done + PH_BLOCK_DATA <= bytes) {
            if (decode(at, body + done)) continue;
            break;
        }
        char part[PH_BLOCK_DATA];
        if (!decode(at, part)) break;
        const int64_t lead = done < 0 ? -done : 0, end = least(bytes, done + PH_BLOCK_DATA);
        if (bytes) memcpy(body + done + lead, part + lead, (size_t)(end - done - lead));
    }
    channel->received = k < blocks ? k * PH_BLOCK_DATA : 0;
    if (k < blocks) return false;
    channel->taken += (uint64_t)blocks;
    __atomic_thread_fence(__ATOMIC_ACQUIRE); /* for what the frame vouches for, beside itself */
    return true;
}
