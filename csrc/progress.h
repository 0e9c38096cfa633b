/* Waiting, and the list of what is in flight. */
#ifndef PGASHALO_PROGRESS_H
#define PGASHALO_PROGRESS_H

#include <stddef.h>

#include "core.h"

/* On whose behalf an operation is advanced. */
enum manner {
    STARTING = 1, /* by a start or a post, which must return at once */
    STEP_IN = 2,  /* by one who would rather do a neighbour's copy than wait for it */
    PATIENT = 4,  /* by one who may block */
    ANXIOUS = 8,  /* by one who has waited for a while, and would ask how far the other end is */
    NO_MPI = 16,
    HELPING = 32, /* by the helper thread */
};

/* The caller holds the operation's lock. Enlisting fails if it needs a helper and gets none. */
HIDDEN bool enlist(ph_operation *operation);
HIDDEN void delist(ph_operation *operation);
/* The caller holds no lock. */
HIDDEN bool others_in_flight(const ph_operation *except);
HIDDEN void advance_others(const ph_operation *except);
HIDDEN void hurry_helper(void);

enum { NOTHING = -1, MOVED = -2 }; /* what a look gives in place of a status */

typedef struct {
    ph_operation *operation;
    void *subject;
    int (*look)(void *subject, int manner);
    int (*deserter)(void *subject); /* a rank that is needed and has left, or -1 */
    uint32_t *bell;                 /* may be null */
    bool always_rung;               /* nothing that is awaited can happen without the bell */
    bool shared_bell;               /* others may sleep on it too */
    bool polls;                     /* MPI must be driven, and a look does not */
    int64_t slice_ns;
} awaited;

enum { SLICE_NS = 5000000 }; /* of a wait, between two looks at Python's signals */

/* Look until that gives a status, the wait has become hopeless, or a slice of time is over. */
HIDDEN int await(const awaited *what, ph_patience *patience);

INLINE const ph_note *next_note(ph_note *const *link) {
    return __atomic_load_n(link, __ATOMIC_ACQUIRE);
}

enum { NOTE_RANK, NOTE_STEPS, NOTE_PLANS };

/* A message that grows, and is cut off where it no longer fits. */
typedef struct {
    char *at;
    int64_t room;
} phrase;

HIDDEN void say(phrase *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Begin the message for a status of `kind`, such as "Halo". True if the awaited should follow. */
HIDDEN bool say_status(phrase *text, int status, const char *kind, const ph_operation *operation,
                       const ph_patience *patience);

#endif
