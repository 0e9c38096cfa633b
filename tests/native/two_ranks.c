/* Two threads play two ranks, for ThreadSanitizer, which cannot see across processes.
 *
 * They exchange on every kind of link and use both kinds of segment, through pgashalo.h. A third
 * thread advances what is in flight, as another's wait would, and so does the helper.
 * The argument is "prompt", "lazy" for windows that need a flush, or "unflushed" for an MPI that
 * ignores it, on which data must turn out wrong.
 */
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "csrc/api.h"
#include "pgashalo/interop/include/pgashalo.h"
#include "fake_mpi.h"

int simd_in_use;

enum { EXCHANGES = 240, WORDS = 20, BYTES = WORDS * sizeof(int64_t), RING = 8, SLOTS = 4 };
enum { DIRECT, STAGED, MESSAGE, FRAME, FETCHED, PIECES }; /* the last three have a link each */
enum { OWN, SHARED, PRIVATE, ARRAYS };
enum { LINKS = PIECES - 1, LONG_WORDS = 100, INBOXES = PH_BLOCK };

typedef struct {
    int64_t cells[PIECES][WORDS], ghosts[PIECES][WORDS];
} array;

typedef struct {
    _Alignas(PH_BLOCK) char rings[2][RING * PH_BLOCK], offered[2][BYTES];
    _Alignas(PH_BLOCK) char mail[INBOXES + 2 * RING * PH_BLOCK];
} window_memory;

typedef struct {
    int number, wrong;
    array arrays[ARRAYS];
    window_memory exposed;
    _Alignas(PH_BLOCK) char outboxes[4][RING * PH_BLOCK];
    int64_t half[WORDS], spare[2][WORDS], data[2][1 + LONG_WORDS];
    uint64_t turn[2];
    ph_sign sign;
    ph_spot spot, spots[2];
    uint32_t bell, tables[2][PH_BELL_BYTES / 4 + SLOTS];
    uintptr_t own[2], given[2], their_given[2];
    fake_window fake[2];
    ph_window window[2];
    ph_site site;
    ph_move pack[2], unpack, push, pack_spare, unpack_spare, sum;
    ph_part parts[LINKS][2];
    ph_handle requests[LINKS][2];
    ph_rma rma[2];
    ph_link link[LINKS];
    ph_leg leg[LINKS];
    ph_round round[2];
    ph_form form;
    ph_program program;
    ph_plan plan;
    ph_target targets[2][2];
    ph_segment segment[2];
    int64_t totals[WORDS];
} rank;

static rank ranks[2];
static uint64_t tickets;
static int running = 1;
static pthread_barrier_t barrier;
static const bool YES = true;

static ph_place fixed(const void *address, int64_t flip) {
    return (ph_place){0, (int64_t)address, flip};
}
static ph_place cells(int piece) { return (ph_place){1, piece * BYTES, 0}; }
static ph_place ghosts(int piece) { return cells(PIECES + piece); }

static ph_move move(ph_place dst, ph_place src) {
    return (ph_move){.run = BYTES, .dims = 2, .ways = 1, .type = PH_INT64, .dst = {dst},
                     .src = {src}, .dim = {{1, 0, 0}, {1, 0, 0}}};
}

static void add_up(const void *moves, char *const *arrays) {
    const uintptr_t bases[] = {0, (uintptr_t)arrays[0]};
    ph_run(moves, PH_SUM, false, bases, bases);
}

static void connect_in_node(rank *me, rank *other) {
    const int64_t apart = (char *)other->half - (char *)me->half;
    me->pack[0] = move(fixed(other->half, -apart), cells(STAGED));
    me->unpack = move(ghosts(STAGED), fixed(me->half, apart));
    me->push = move(ghosts(DIRECT), cells(DIRECT));
    me->pack_spare = move(fixed(me->spare, BYTES), cells(DIRECT));
    me->unpack_spare = move(ghosts(DIRECT), fixed(other->spare, BYTES));
    me->link[0].shm = (ph_shm){&me->sign, &other->sign, &other->bell, {me->turn, me->spots},
                               {other->turn, other->spots}, 1, other->own, me->their_given};
    me->leg[0] = (ph_leg){&me->link[0], {&me->unpack, 1}, .send = {&me->push, 1}, {&me->push, 1},
                          {&me->pack_spare, 1}, {&me->unpack_spare, 1}};
    ph_share((uint64_t)me->number + 1, (uintptr_t)&me->arrays[SHARED], sizeof(array));
}

static void connect_by_mpi(rank *me, rank *other) {
    const ph_place offered = fixed(me->exposed.offered, BYTES);
    me->pack[1] = move(offered, cells(FETCHED));
    for (int piece = MESSAGE, k = 1; piece < PIECES; piece++, k++) {
        me->link[k] = (ph_link){.rank = other->number, .path = piece == MESSAGE ? PH_P2P : PH_RMA,
                                .request = me->requests[k], .comm = me->site.comm};
        me->parts[k][0] = (ph_part){piece == FETCHED ? offered : cells(piece), BYTES};
        me->parts[k][1] = (ph_part){ghosts(piece), BYTES};
        me->leg[k] = (ph_leg){&me->link[k], .outbox = me->parts[k], me->parts[k] + 1, 1, 1};
    }
    for (int k = 0; k < 2; k++) {
        me->rma[k] = (ph_rma){{&me->window[0], other->number, me->exposed.rings[k], me->outboxes[k],
                               RING - 1, RING - 1, k * RING * PH_BLOCK},
                              .offers = k, .fetches = k,
                              .their_buffer = offsetof(window_memory, offered), BYTES};
        me->link[FRAME - 1 + k].rma = &me->rma[k];
    }
}

static void make_segments(rank *me) {
    for (int remote = 0; remote < 2; remote++) {
        for (int r = 0; r < 2; r++) {
            const bool mapped = !remote || r == me->number;
            me->targets[remote][r] = (ph_target){sizeof me->data[0], (char *)ranks[r].data[remote],
                                                 mapped ? ranks[r].tables[remote] : NULL, r,
                                                 offsetof(window_memory, mail)};
        }
        me->segment[remote] = (ph_segment){{.site = &me->site}, me->targets[remote], SLOTS, 0, -1};
    }
    ph_open_lanes(&me->segment[1], &me->window[1], &me->window[0], me->exposed.mail, INBOXES,
                  me->outboxes[2], RING, false);
}

static void set_up(rank *me, rank *other, const char *mode) {
    const bool lazy = !strcmp(mode, "lazy");
    me->site = (ph_site){(ph_handle)me->number + 1, me->number, 2, .crowded = true};
    me->fake[0] = (fake_window){{(char *)&ranks[0].exposed, (char *)&ranks[1].exposed}, lazy};
    me->fake[1] = (fake_window){{(char *)ranks[0].data[1], (char *)ranks[1].data[1]},
                                .ignores_flush = !strcmp(mode, "unflushed")};
    for (int k = 0; k < 2; k++)
        me->window[k] = (ph_window){(ph_handle)&me->fake[k], me->number, lazy * PH_WITH_A_FLUSH};
    me->own[1] = (uintptr_t)&me->arrays[OWN];
    connect_in_node(me, other);
    connect_by_mpi(me, other);
    me->round[0] = (ph_round){.pack = {&me->pack[0], 1}, .leg = me->leg, .legs = 1};
    me->round[1] = (ph_round){.pack = {&me->pack[1], 1}, .leg = me->leg + 1, .legs = LINKS - 1};
    me->program = (ph_program){&me->plan, me->round, 2, true, true, &me->form, &YES};
    me->plan = (ph_plan){.operation = {.site = &me->site, .polls = true}, .uses_mpi = true,
                         .arrays = 1, .own = me->own, .given = me->given, .spot = &me->spot,
                         .bell = &me->bell, .timeout_ns = -1, .name = "plan"};
    make_segments(me);
}

static void must(int code) {
    if (code) fprintf(stderr, "%s\n", pgashalo_error());
    if (code) exit(2);
}

static void exchange(rank *me) {
    me->sum = move(fixed(me->totals, 0), ghosts(FRAME));
    const ph_step step = {add_up, &(ph_moves){&me->sum, 1}};
    me->round[1].after = &step;
    me->round[1].afters = 1;
    const int64_t handle = ph_plan_handle(&(ph_call){.program = &me->program}, NULL, 0);
    for (int64_t n = 1; n <= EXCHANGES; n++) {
        array *chosen = &me->arrays[(me->number ? n / ARRAYS : n) % ARRAYS];
        int64_t *words = (int64_t *)chosen;
        for (int k = 0; k < PIECES * WORDS; k++) words[k] = -n;
        must((n % 2 ? pgashalo_exchange : pgashalo_start)(handle, &(void *){chosen}));
        for (int done = n % 4 != 2; !done; ph_nap(NULL, 1000)) must(pgashalo_test(handle, &done));
        if (n % 2 == 0) must(pgashalo_wait(handle));
        for (int k = 0; k < PIECES * WORDS; k++) me->wrong += words[PIECES * WORDS + k] != -n;
    }
    me->wrong += me->totals[0] != -EXCHANGES * (EXCHANGES + 1) / 2;
    ph_revoke(handle);
}

/* Writes of one word take a frame, and long ones a Put. */
static void notify(rank *me, int remote) {
    enum { DATA, CONSUMED };
    const int64_t handle = ph_segment_handle(&me->segment[remote]);
    int64_t source[LONG_WORDS], slot;
    for (uint32_t n = 1, value; n <= EXCHANGES; n++) {
        const int words = n % 3 ? 1 + (int)n % 30 : LONG_WORDS;
        for (int k = 0; k < words; k++) source[k] = -(int64_t)n;
        must(pgashalo_write_notify(handle, 1 - me->number, 8, source, 8 * words, DATA, n, 0));
        must(pgashalo_waitsome(handle, DATA, 1, &slot));
        must(pgashalo_reset(handle, slot, &value));
        for (int k = 1; k <= words; k++) me->wrong += me->data[remote][k] != -(int64_t)value;
        must(pgashalo_notify(handle, 1 - me->number, CONSUMED, 1, 1));
        must(pgashalo_waitsome(handle, CONSUMED, 1, &slot));
        must(pgashalo_reset(handle, slot, &value));
        must(pgashalo_wait_queue(handle, 0));
        ph_fetch_add((uintptr_t)&tickets, 1);
    }
    must(pgashalo_read(handle, 1 - me->number, 0, source, 8, 0));
    must(pgashalo_wait_queue(handle, 0));
    must(pgashalo_wait_queue(handle, 1));
    me->wrong += source[0] != 0;
}

static void *play(void *argument) {
    rank *me = argument;
    exchange(me);
    for (int remote = 0; remote < 2; remote++) notify(me, remote);
    pthread_barrier_wait(&barrier);
    ph_close_lanes(&me->segment[1]);
    return NULL;
}

static void *meddle(void *unused) {
    for (; __atomic_load_n(&running, __ATOMIC_SEQ_CST); ph_nap(NULL, 100000)) {
        ph_advance_all();
        void *window = ph_map(-1, 1);
        ph_share(9, (uintptr_t)window, 1);
        ph_unmap(window, 1);
    }
    return unused;
}

int main(int count, char **words) {
    pthread_t threads[3];
    if (count != 2 || ph_load_mpi(NULL, &(ph_mpi_facts){sizeof(void *), -1, -1, true, true, 1}))
        return 2;
    ph_set_jitter(5000, 1);
    pthread_barrier_init(&barrier, NULL, 2);
    ranks[1].number = 1;
    for (int k = 0; k < 2; k++) set_up(&ranks[k], &ranks[1 - k], words[1]);
    for (int k = 0; k < 2; k++) pthread_create(&threads[k], NULL, play, &ranks[k]);
    pthread_create(&threads[2], NULL, meddle, NULL);
    for (int k = 0; k < 2; k++) pthread_join(threads[k], NULL);
    __atomic_store_n(&running, 0, __ATOMIC_SEQ_CST);
    pthread_join(threads[2], NULL);
    const int wrong = ranks[0].wrong + ranks[1].wrong + (tickets != 4 * EXCHANGES);
    printf("%d wrong\n", wrong);
    return wrong != 0;
}
