/* Two threads play two ranks on one link with a direct and a staged piece, for ThreadSanitizer,
 * which cannot see across processes. A third advances both plans, as another thread's wait would.
 */
#include <pthread.h>
#include <stdio.h>

#include "csrc/api.h"

enum { EXCHANGES = 3000, WORDS = 4, DIRECT = 0, STAGED = 1 };

typedef struct {
    int64_t cells[2][WORDS], ghosts[2][WORDS], half[WORDS];
    uint64_t started, turn;
    uint32_t bell;
    ph_move pack, unpack, push;
    ph_link link;
    ph_round round;
    ph_route route;
    ph_plan plan;
    int wrong;
} rank;

static rank ranks[2];
static int running = 1;

static ph_move move(void *dst, int64_t dst_flip, void *src, int64_t src_flip) {
    return (ph_move){.run = WORDS * sizeof(int64_t), .dims = 2, .ways = 1,
                     .dst = {{(uintptr_t)dst, dst_flip}}, .src = {{(uintptr_t)src, src_flip}},
                     .dim = {{1, 0, 0}, {1, 0, 0}}};
}

static void connect_to(rank *me, rank *other) {
    const int64_t apart = (char *)other->half - (char *)me->half;
    me->pack = move(other->half, -apart, me->cells[STAGED], 0);
    me->unpack = move(me->ghosts[STAGED], 0, me->half, apart);
    me->push = move(other->ghosts[DIRECT], 0, me->cells[DIRECT], 0);
    me->link = (ph_link){.mine = &me->started, .theirs = &other->started, .bell = &other->bell,
                         .out = {&me->turn, {&me->push, 1}}, .in = {&other->turn, {&other->push, 1}},
                         .unpack = {&me->unpack, 1}};
    me->round = (ph_round){.pack = {&me->pack, 1}, .link = &me->link, .links = 1};
    me->route = (ph_route){.plan = &me->plan, .round = &me->round, .rounds = 1};
    me->plan = (ph_plan){.bell = &me->bell, .crowded = me == ranks};
}

static void *play(void *argument) {
    rank *me = argument;
    for (int64_t n = 1; n <= EXCHANGES; n++) {
        for (int k = 0; k < 2 * WORDS; k++) me->cells[k / WORDS][k % WORDS] = n;
        int status = n % 2 ? ph_exchange(&me->route) : ph_start(&me->route);
        while (status != PH_IDLE) {
            ph_linger(&me->plan, 100000, true);
            status = ph_finish(&me->plan);
        }
        for (int k = 0; k < 2 * WORDS; k++) me->wrong += me->ghosts[k / WORDS][k % WORDS] != n;
    }
    return NULL;
}

static void *meddle(void *unused) {
    for (int k = 0; __atomic_load_n(&running, __ATOMIC_SEQ_CST); k ^= 1) {
        ph_advance(&ranks[k].plan);
        ph_nap(NULL, 20000);
    }
    return unused;
}

int main(void) {
    pthread_t threads[3];
    ph_set_jitter(5000, 1);
    for (int k = 0; k < 2; k++) connect_to(&ranks[k], &ranks[1 - k]);
    for (int k = 0; k < 2; k++) pthread_create(&threads[k], NULL, play, &ranks[k]);
    pthread_create(&threads[2], NULL, meddle, NULL);
    for (int k = 0; k < 2; k++) pthread_join(threads[k], NULL);
    __atomic_store_n(&running, 0, __ATOMIC_SEQ_CST);
    pthread_join(threads[2], NULL);
    printf("%d wrong\n", ranks[0].wrong + ranks[1].wrong);
    return ranks[0].wrong || ranks[1].wrong;
}
