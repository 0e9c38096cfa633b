/* The staged protocol of csrc/link_shm.c: one buffer for a link, whose halves swap roles.
 *
 * A message has two words, so that a half-written one shows. -DNO_... takes one step out, and Spin
 * must then find an error.
 */
#define EXCHANGES 5
#ifdef NO_SWAPPING
#define outbox (2 * me)
#else
#define outbox (2 * ((n + me) % 2))
#endif
#define inbox (2 - outbox)
#define message(rank) (2 * n + (rank))

byte started[2], finished[2];
byte buffer[4];
bool in_collective;

active [2] proctype rank() {
    byte n, me = _pid;
    for (n : 1 .. EXCHANGES) {
#ifdef NO_PUBLISHING_LAST
        started[me] = n;
#endif
        buffer[outbox] = message(me);
        buffer[outbox + 1] = message(me);
        started[me] = n;

        /* A rank may now enter a collective, which ends only after the other's wait. */
        if
        :: atomic { !in_collective -> in_collective = true }
           finished[1 - me] >= n;
           in_collective = false
        :: skip
        fi;

#ifndef NO_MEETING
        started[1 - me] >= n;
#endif
        assert(buffer[inbox] == message(1 - me));
        assert(buffer[inbox + 1] == message(1 - me));
        finished[me] = n
    }
}
