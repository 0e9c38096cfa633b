/* The one way in which pgashalo waits.
 *
 * A wait spins at first and sleeps later. It keeps MPI and everything in flight moving, hears of
 * ranks that leave, and ends at its time-out.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpi_calls.h"
#include "progress.h"

enum {
    STEP_IN_NS = 3000,       /* for how long a copy is left to the rank that is better placed */
    UNAIDED_NS = 1500,       /* before MPI is driven for a Put, which may well land without that */
    QUIET_NS = 50000,        /* before MPI is driven for others' sake */
    SPIN_NS = 300000,        /* before the first thought of sleep */
    PATIENT_NS = 20000000,   /* before the first nap, if no other process wants the core */
    RUNG_NAP_NS = 1000000,   /* on a crowded node, if a bell will end it */
    LONGEST_NAP_NS = 5000000,
    NAP_SHARE = 32, /* a nap is at most this part of the time waited, which bounds what it adds */
    YIELDS = 3,     /* before sleep on a crowded node: passing the core on costs less than waking */
};

static void listen_for_notes(ph_site *site) {
    int64_t bytes;
    for (int64_t *words; (words = mpi_take(site->comm, &bytes));) {
        ph_note **end = &site->notes;
        lock(&site->lock);
        while (*end && (*end)->word[NOTE_RANK] != words[NOTE_RANK]) end = &(*end)->next;
        ph_note *note = *end ? NULL : malloc(sizeof *note); /* notes are passed on, so may repeat */
        if (note) {
            *note = (ph_note){.count = bytes / (int64_t)sizeof *words, .word = words};
            __atomic_store_n(end, note, __ATOMIC_RELEASE);
            __atomic_store_n(&site->heard, site->heard + 1, __ATOMIC_RELEASE);
        }
        unlock(&site->lock);
        if (!note) free(words);
    }
}

void ph_poll(ph_site *site) {
    if (site->comm && may_call_mpi() && mpi_probe(site->comm)) listen_for_notes(site);
}

void ph_forget_notes(ph_site *site) {
    for (ph_note *note; (note = site->notes); free(note)) {
        site->notes = note->next;
        free(note->word);
    }
}

/* Whether data is on the move, which a nap would hold up. MPI may move as little as 8 KiB in a
 * poll, and the only sign of it is that the poll is slower than an idle one. */
static bool mpi_is_busy(ph_site *site) {
    enum { BURST = 16, NOISE_NS = 2000, FORGETTING = 512 };
    for (int attempt = 0; attempt < 2; attempt++) { /* after a nap, cold caches slow the first */
        const int64_t before = ph_now();
        for (int k = 0; k < BURST; k++) ph_poll(site);
        const int64_t took = ph_now() - before, known = PEEK(site->idle_burst_ns);
        /* The record drifts upwards, so that one lucky burst is forgotten. */
        const int64_t idle = known ? least(took, known + known / FORGETTING + 1) : took;
        POKE(site->idle_burst_ns, idle);
        if (took < 2 * idle + NOISE_NS) return false;
    }
    return true;
}

/* Whether more processes want to run right now than the machine has cores. */
static bool cores_are_contended(void) {
    static long cores;
    char line[128] = "";
    long runnable = 0;
    if (!PEEK(cores)) POKE(cores, sysconf(_SC_NPROCESSORS_ONLN));
    const int file = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    if (read(file, line, sizeof line - 1) > 0) sscanf(line, "%*s %*s %*s %ld", &runnable);
    close(file);
    return runnable > PEEK(cores);
}

void ph_begin_wait(const ph_site *site, ph_patience *patience, int64_t limit_ns) {
    const int64_t now = ph_now();
    *patience = (ph_patience){
        .limit_ns = limit_ns, .began = now, .active = now, .now = now, .crowded = site->crowded};
}

static int64_t nap_length(ph_site *site, ph_patience *patience) {
    const int64_t idle = patience->now - patience->active;
    if (patience->crowded && patience->yields < YIELDS) {
        patience->yields++;
        sched_yield();
        return 0;
    }
    if (patience->now - patience->began >= SPIN_NS && mpi_is_busy(site)) {
        patience->active = ph_now();
        return 0;
    }
    if (idle < SPIN_NS && !patience->crowded) {
        cpu_relax();
        return 0;
    }
    if (!patience->sleepy)
        patience->sleepy = patience->crowded || idle > PATIENT_NS || cores_are_contended();
    return patience->sleepy ? least(idle / NAP_SHARE, LONGEST_NAP_NS) + 1 : 0;
}

int64_t ph_idle(ph_site *site, ph_patience *patience) {
    patience->now = ph_now();
    if (patience->crowded || patience->now - patience->began >= QUIET_NS) ph_poll(site);
    return nap_length(site, patience);
}

/* The time of a look that moves something counts as work. */
static int look(const awaited *what, ph_patience *patience, int manner) {
    const int64_t idle = patience->now - patience->active;
    if (idle >= STEP_IN_NS || patience->crowded) manner |= STEP_IN;
    if (idle >= QUIET_NS) manner |= ANXIOUS;
    if (patience->limit_ns < 0) manner |= PATIENT;
    const int found = what->look(what->subject, manner);
    const int64_t now = ph_now();
    if (found != NOTHING) {
        patience->worked_ns += now - patience->now;
        patience->active = now;
        patience->yields = 0;
    }
    patience->now = now;
    return found;
}

/* A last look with MPI driven, before the wait is given up. All that a rank did came before its
 * note, and a program that polls with a time-out of zero gets no further than this. */
static int give_up(const awaited *what, ph_patience *patience, int otherwise) {
    ph_poll(what->operation->site);
    const bool deserted = what->deserter(what->subject) >= 0;
    const int found = look(what, patience, STEP_IN | ANXIOUS);
    if (found >= 0) return found;
    patience->deserter = deserted ? what->deserter(what->subject) : -1;
    return patience->deserter >= 0 ? PH_LEFT : otherwise;
}

/* The look comes after the bell is armed, so that what it misses will ring. */
static int sleep_on(const awaited *what, ph_patience *patience, int64_t ns) {
    if (what->always_rung && patience->crowded && !others_in_flight(what->operation))
        ns = ns > RUNG_NAP_NS ? ns : RUNG_NAP_NS;
    if (patience->limit_ns >= 0)
        ns = least(ns, patience->began + patience->limit_ns - patience->now);
    bell_arm(what->bell, true);
    const int found = look(what, patience, STEP_IN);
    if (found == NOTHING && ns > 0) ph_nap(what->bell, ns);
    if (!what->shared_bell) bell_arm(what->bell, false);
    return found;
}

int await(const awaited *what, ph_patience *patience) {
    ph_site *site = what->operation->site;
    const int64_t slice_end = patience->now + what->slice_ns;
    for (;;) {
        int found = look(what, patience, 0);
        if (found >= 0) return found;
        advance_others(what->operation);
        const int64_t waited = patience->now - patience->began, stall = PEEK(site->stall_ns);
        if (patience->limit_ns >= 0 && waited >= patience->limit_ns)
            return give_up(what, patience, PH_TIMED_OUT);
        if (next_note(&site->notes) && what->deserter(what->subject) >= 0)
            return give_up(what, patience, PH_RUNNING);
        if (patience->limit_ns < 0 && stall && waited > stall && !patience->warned) {
            patience->warned = true;
            return PH_STALLED;
        }
        if (patience->now >= slice_end) return PH_RUNNING;
        if (found == MOVED) continue;
        if (patience->crowded || waited >= (what->polls ? UNAIDED_NS : QUIET_NS)) ph_poll(site);
        const int64_t ns = nap_length(site, patience);
        if (ns && (found = sleep_on(what, patience, ns)) >= 0) return found;
        if (waited >= QUIET_NS || patience->crowded) patience->now = ph_now();
    }
}

void say(phrase *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(text->at, (size_t)text->room, format, arguments);
    va_end(arguments);
    const int64_t kept = least(length, text->room - 1);
    text->at += kept;
    text->room -= kept;
}

bool say_status(phrase *text, int status, const char *kind, const ph_operation *operation,
                const ph_patience *patience) {
    ph_site *site = operation->site;
    say(text, "%s", "");
    switch (status) {
    case PH_RUNNING: return true;
    case PH_STALLED:
        say(text, "pgashalo: still waiting after %g s: ", 1e-9 * (double)PEEK(site->stall_ns));
        /* A program that is merely uneven is not told at every step. */
        POKE(site->stall_ns, 2 * PEEK(site->stall_ns));
        return true;
    case PH_TIMED_OUT:
        say(text, "timed out after %g s: ", 1e-9 * (double)patience->limit_ns);
        return true;
    case PH_LEFT:
        if (patience->deserter < site->ranks) say(text, "rank %d", patience->deserter);
        else say(text, "every other rank");
        say(text, " has left the program: ");
        return true;
    case PH_FAILED: mpi_describe(operation->mpi_error, text->at, text->room); break;
    case PH_CLOSED: say(text, "this %s is closed", kind); break;
    case PH_IN_FLIGHT:
        say(text, "this %s already has an exchange in flight: call wait() first", kind);
        break;
    case PH_NOT_BEGUN:
        say(text, "this %s has no exchange in flight: call start() first", kind);
        break;
    case PH_FORBIDDEN:
        say(text, "this %s calls MPI, which was initialised for the main thread only", kind);
        break;
    case PH_NO_ROOM: say(text, "there is no room in memory or /dev/shm for this %s", kind); break;
    default: say(text, "the arguments do not fit this %s", kind);
    }
    return false;
}
