/* Long data on a link of csrc/link_rma.c: it is offered in a double buffer, and fetched by a Get.
 *
 * channel.pml shows that frames arrive whole and are taken in order, so here they are counters.
 * Data goes from rank 0 to rank 1 only: the harder case, since no data holds the sender back. A
 * message has two words, so that a half-written one shows. -DNO_... takes one step out, and Spin
 * must then find an error.
 */
#define EXCHANGES 5
#ifdef NO_SECOND_BUFFER
#define half 0
#else
#define half (n % 2)
#endif

byte started[2], finished[2], fetched;
byte buffer[4];

/* A rank may enter a collective after its start, which ends only after the other's wait. */
bool in_collective;
inline collective(me) {
    if
    :: atomic { !in_collective -> in_collective = true }
       finished[1 - me] >= n;
       in_collective = false
    :: skip
    fi
}

active proctype sender() {
    byte n;
    for (n : 1 .. EXCHANGES) {
#ifdef NO_OFFERING_LAST
        started[0] = n;
#endif
        buffer[2 * half] = n;
        buffer[2 * half + 1] = n;
        started[0] = n;
        collective(0);
#ifndef NO_HOLDING_BACK
        started[1] >= n;
#endif
        if
        :: fetched >= n
#ifndef NO_END_TO_COURTESY
        :: skip
#endif
        fi;
        finished[0] = n
    }
}

active proctype receiver() {
    byte n;
    for (n : 1 .. EXCHANGES) {
        started[1] = n;
        collective(1);
#ifndef NO_MEETING
        started[0] >= n;
#endif
        assert(buffer[2 * half] == n);
        assert(buffer[2 * half + 1] == n);
        fetched = n;
        finished[1] = n
    }
}
