/* One lane of a segment, as in csrc/lanes.c.
 *
 * Post n writes the word n, in its frame or by a Put, and sets the slot to n. Puts and frames land
 * in any order. The target's own thread may never come, so its helper drains the ring as well. The
 * origin hears of that by a receipt that may be lost, or by asking for the count, which it sees
 * modulo a number above the frames under way. -DNO_... takes one step out, and Spin must then find
 * an error.
 */
#define POSTS 4
#define RING 2
#ifdef NO_BOUND_BELOW_THE_MODULUS
#define MODULUS RING
#else
#define MODULUS (RING + 1)
#endif

bit data[POSTS + 1], put_flying[POSTS + 1], frame_flying[POSTS + 1], framed[POSTS + 1];
byte ring[RING], slot, drained, count_shown, acknowledged;
bool draining;

/* One for each post. */
active [POSTS] proctype network() {
    byte n = _pid + 1;
end:
    do
    :: atomic { put_flying[n] -> data[n] = 1; put_flying[n] = 0 }
    :: atomic { frame_flying[n] -> ring[n % RING] = n; frame_flying[n] = 0 }
    od
}

/* Learn that `wanted` frames have been drained. */
inline await_receipt(wanted) {
    do
    :: acknowledged >= wanted -> break
    :: atomic { count_shown > acknowledged -> acknowledged = count_shown }
    :: atomic { count_shown > acknowledged ->
        acknowledged = acknowledged + (count_shown - acknowledged) % MODULUS;
        assert(acknowledged == count_shown) }
    od
}

active proctype origin() {
    byte n;
    for (n : 1 .. POSTS) {
        if
        :: framed[n] = 1
        :: put_flying[n] = 1;
#ifndef NO_FLUSH
           !put_flying[n]
#endif
        fi;
#ifndef NO_CREDIT
        await_receipt(n - RING);
#endif
        frame_flying[n] = 1;
        if
        :: /* Segment.wait */
#ifndef NO_RECEIPT
           await_receipt(n);
#endif
           assert(data[n])
        :: skip
        fi
    }
    await_receipt(POSTS)
}

active [2] proctype drainer() {
    byte n;
#ifdef NO_HELPER
    bool is_helper = false;
#else
    bool is_helper = _pid % 2;
#endif
end:
    do
    :: !is_helper -> break
    :: atomic {
#ifndef NO_LOCK
        !draining &&
#endif
        ring[(drained + 1) % RING] == drained + 1 -> draining = true; n = drained + 1 }
#ifdef NO_RECEIPT_LAST
       count_shown = n;
#endif
#ifdef NO_SLOT_LAST
       slot = n;
#endif
       data[n] = data[n] | framed[n];
       slot = n;
       drained++;
       count_shown = drained;
       atomic { assert(drained == n); draining = false; n = 0 }
    od
}

/* A notification vouches for its own write and for all earlier ones. */
active proctype observer() {
end:
    slot && !(data[slot] && data[1]) -> assert(false)
}
