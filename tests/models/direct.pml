/* The direct protocol of csrc/replay.c, for two ranks that send to each other.
 *
 * `cells` and `ghosts` hold the number of the exchange that their values belong to. -DNO_... takes
 * one step out, and Spin must then find an error.
 */
#define EXCHANGES 3
#define other (1 - me)

byte started[2], turn[2]; /* turn[r] guards the copy from rank r to the other */
byte cells[2], ghosts[2];
bool inside[2]; /* between start and the end of wait */

inline copy(from) {
#ifndef NO_CLAIM
    atomic { won = turn[from] == 2 * n - 2; turn[from] = (won -> 2 * n - 1 : turn[from]) }
#else
    won = true;
#endif
    if
    :: won ->
#ifdef NO_PUBLISHING_LAST
        turn[from] = 2 * n;
#endif
        value = cells[from];
        atomic { assert(inside[1 - from]); ghosts[1 - from] = value }
        turn[from] = 2 * n
    :: else
    fi
}

active [2] proctype rank() {
    byte me = _pid, n, value;
    bool won;
    for (n : 1 .. EXCHANGES) {
        cells[me] = n;
        inside[me] = true;
        started[me] = n;
        /* Rank 0 may enter a collective, which ends only after rank 1's wait. */
        if
        :: me == 0 -> started[1] >= n && (!inside[1] || started[1] > n)
        :: skip
        fi;
#ifndef NO_MEETING
        started[other] >= n;
#endif
        do
        :: turn[me] <= 2 * n - 2 -> copy(me)
#ifndef NO_STEPPING_IN
        :: turn[other] <= 2 * n - 2 -> copy(other)
#endif
#if defined(NO_WAITING_FOR_SEND)
        :: turn[other] >= 2 * n -> break
#elif defined(NO_WAITING_FOR_RECEIVE)
        :: turn[me] >= 2 * n -> break
#else
        :: turn[me] >= 2 * n && turn[other] >= 2 * n -> break
#endif
        od;
        inside[me] = false;
        assert(ghosts[me] == n)
    }
}
