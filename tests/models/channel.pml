/* The channel of csrc/channel.c, as a halo's link uses it in csrc/link_rma.c.
 *
 * A frame has two bytes, each with one bit of data and a phase bit. A Put's bytes land one by one,
 * in any order, also after those of a later Put. The data is arbitrary, so it may equal what the
 * ring held before. Rank 0's frames carry it, and rank 1's are empty. -DNO_... takes one step out,
 * and Spin must then find an error.
 */
#define EXCHANGES 6
#ifdef NO_SECOND_FRAME
#define FRAMES 1
#else
#define FRAMES 2
#endif
#ifdef NO_PHASE_FLIP
#define phase 2
#else
#define phase (2 * (1 - n / FRAMES % 2))
#endif
#define at (2 * (n % FRAMES))

byte ring[4], answers[2];
bit expected[4];       /* by the parity of the exchange */
byte flying[12], back; /* each byte under way, plus 4; a bit for each empty frame that is */

/* One for each exchange. */
active [EXCHANGES] proctype network() {
    byte n = _pid;
end:
    do
    :: atomic { flying[2 * n] -> ring[at] = flying[2 * n] - 4; flying[2 * n] = 0 }
    :: atomic { flying[2 * n + 1] -> ring[at + 1] = flying[2 * n + 1] - 4; flying[2 * n + 1] = 0 }
    :: atomic { back >> n & 1 -> answers[n % FRAMES] = phase; back = back & ~(1 << n) }
    od
}

active proctype sender() {
    byte n;
    bit a, b;
    for (n : 0 .. EXCHANGES - 1) {
        atomic {
            if :: a = 0 :: a = 1 fi;
            if :: b = 0 :: b = 1 fi;
            expected[2 * (n % 2)] = a;
            expected[2 * (n % 2) + 1] = b;
            flying[2 * n] = 4 + phase + a;
            flying[2 * n + 1] = 4 + phase + b;
            a = 0;
            b = 0
        }
#ifndef NO_HOLDING_BACK
        answers[n % FRAMES] == phase
#endif
    }
}

active proctype receiver() {
    byte n, first, second;
    for (n : 0 .. EXCHANGES - 1) {
        back = back | 1 << n;
#ifdef NO_PHASE_IN_EVERY_BYTE
        atomic { (ring[at + 1] & 2) == phase -> second = ring[at + 1] }
        first = ring[at];
#else
        atomic { (ring[at] & 2) == phase -> first = ring[at] }
        atomic { (ring[at + 1] & 2) == phase -> second = ring[at + 1] }
#endif
        atomic {
            assert((first & 1) == expected[2 * (n % 2)] && (second & 1) == expected[2 * (n % 2) + 1]);
            /* The whole Put has landed, so none of it can fall on a later frame. */
            assert(!flying[2 * n] && !flying[2 * n + 1]);
            first = 0;
            second = 0
        }
    }
}
