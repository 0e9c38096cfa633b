/* The direct protocol of csrc/link_shm.c, for two ranks that send to each other.
 *
 * `cells` and `ghosts` hold the number of the exchange that their values belong to. In each
 * exchange, each rank's arrays may be shared or private. -DNO_... takes one step out, and Spin must
 * then find an error.
 */
#define EXCHANGES 3
#define other (1 - me)
#define CLAIMED (4 * n + 1)
#define DELIVERED (4 * n + 2)
#define PACKED (4 * n + 3)
#ifdef NO_SECOND_COPY_OF_THE_STATE
#define of(rank) (2 * (rank))
#else
#define of(rank) (2 * (rank) + n % 2)
#endif

byte started[2], turn[4], spare[4]; /* turn[of(r)] guards the copy from rank r to the other */
bool says_private[4], is_private[2];
byte cells[2], ghosts[2];
bool inside[2]; /* between start and the end of wait */

inline copy(from) {
#ifndef NO_CLAIM
    atomic { won = turn[of(from)] < CLAIMED; turn[of(from)] = (won -> CLAIMED : turn[of(from)]) }
#else
    won = true;
#endif
    if
    :: won && says_private[of(other)] ->
        spare[of(me)] = cells[me];
        turn[of(from)] = PACKED
    :: won && !says_private[of(other)] ->
#ifdef NO_PUBLISHING_LAST
        turn[of(from)] = DELIVERED;
#endif
        value = cells[from];
        atomic { assert(inside[1 - from] && !is_private[other]); ghosts[1 - from] = value; value = 0 }
        turn[of(from)] = DELIVERED
    :: else
    fi
}

active [2] proctype rank() {
    byte me = _pid, n, value;
    bool won;
    for (n : 1 .. EXCHANGES) {
        atomic {
            cells[me] = n;
            inside[me] = true;
            if :: is_private[me] = false :: is_private[me] = true fi
        }
        says_private[of(me)] = is_private[me];
#ifndef NO_PACKING_AT_THE_START
        if
        :: is_private[me] -> spare[of(me)] = cells[me]; turn[of(me)] = PACKED
        :: else
        fi;
#endif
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
        :: turn[of(me)] < CLAIMED -> copy(me)
#ifndef NO_STEPPING_IN
        :: turn[of(other)] < CLAIMED && !says_private[of(other)] -> copy(other)
#endif
#if defined(NO_WAITING_FOR_SEND)
        :: turn[of(other)] >= DELIVERED -> break
#elif defined(NO_WAITING_FOR_RECEIVE)
        :: turn[of(me)] >= DELIVERED -> break
#else
        :: turn[of(me)] >= DELIVERED && turn[of(other)] >= DELIVERED -> break
#endif
        od;
        if
        :: turn[of(other)] == PACKED -> ghosts[me] = spare[of(other)]
        :: else
        fi;
        atomic { inside[me] = false; assert(ghosts[me] == n) }
    }
}
