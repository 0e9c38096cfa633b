/* What Python sees of the C core. The cffi build reads this file.
 *
 * Python plans, and fills these structures. The core replays them without the interpreter.
 */
#ifndef PGASHALO_API_H
#define PGASHALO_API_H

#include <stdbool.h>
#include <stdint.h>

/* ---- Moves: strided copies and reductions (copy.c, reduce.c) ---- */

enum { PH_MAX_DIMS = 8 };

enum ph_op { PH_REPLACE, PH_SUM, PH_MIN, PH_MAX, PH_PROD };

enum ph_type {
    PH_OPAQUE, /* can only be copied */
    PH_BOOL,
    PH_INT8, PH_INT16, PH_INT32, PH_INT64,
    PH_UINT8, PH_UINT16, PH_UINT32, PH_UINT64,
    PH_HALF, PH_BFLOAT, PH_FLOAT, PH_DOUBLE, PH_LONG_DOUBLE,
    PH_COMPLEX_FLOAT, PH_COMPLEX_DOUBLE, PH_COMPLEX_LONG_DOUBLE
};

/* The address `bases[base] + offset`. The bases come with the call, and the first is always zero,
 * for memory that stays where it is. In a double buffer, odd exchanges add `flip`. */
typedef struct {
    int64_t base, offset, flip;
} ph_place;

typedef struct {
    int64_t count, dst_stride, src_stride; /* strides in bytes */
} ph_dim;

/* A nest of loops, outermost first, around a run of contiguous bytes. */
typedef struct {
    int64_t run;
    int16_t dims; /* at least 2 */
    int16_t ways; /* 2: two boxes of one shape share a pass, as opposite faces share cache lines */
    int16_t type;
    /* Where not null, these byte offsets stand in for the strides of the outermost loop. */
    const int64_t *dst_index, *src_index;
    ph_place dst[2], src[2];
    ph_dim dim[PH_MAX_DIMS];
} ph_move;

typedef struct {
    const ph_move *move;
    int64_t count;
} ph_moves;

void ph_run(const ph_moves *moves, int op, bool odd, const uintptr_t *to, const uintptr_t *from);

/* ---- The clock and sleep (notify.c) ---- */

int64_t ph_now(void);
/* Sleep for `ns`, or until someone rings `bell`, which the caller has armed. It may be null. */
void ph_nap(uint32_t *bell, int64_t ns);
void ph_ring(uint32_t *bell);
/* Delay each protocol step by a random time below `ns`, to shake out races. */
void ph_set_jitter(int64_t ns, uint64_t seed);
void ph_jitter(void);

/* What a call comes to. */
enum ph_status {
    PH_DONE,
    PH_RUNNING,   /* not yet: call again */
    PH_STALLED,   /* the same, but it has taken so long that the user should be told */
    PH_TIMED_OUT,
    PH_LEFT,      /* a rank that is needed has left the program */
    PH_FAILED,    /* MPI has returned an error */
    PH_CLOSED,
    PH_IN_FLIGHT, /* a start, where an exchange is under way */
    PH_NOT_BEGUN, /* a test or a wait, where none is */
    PH_FORBIDDEN, /* MPI's thread level does not let this thread call it */
    PH_NO_ROOM,   /* memory has run out */
    PH_UNFIT,     /* the arguments do not fit, and nothing was done */
    PH_ARRIVED,   /* some links have finished, but not all */
    PH_HELD,      /* posted, and its local side is still needed */
    PH_UNSENT,    /* the same, and no thread will send its notification unless this one waits */
    PH_FULL       /* not posted, since too much is under way */
};

/* ---- MPI, as mpi4py has loaded it (mpi_calls.c) ---- */

typedef uint64_t ph_handle; /* of any MPI object; zero is none */

typedef struct {
    int32_t handle_bytes, any_source, any_tag;
    bool serialized, multiple; /* the thread level is at least that */
    ph_handle byte;
} ph_mpi_facts;

/* Find MPI's functions through the library at `path`. Returns what is missing, or null. */
const char *ph_load_mpi(const char *path, const ph_mpi_facts *facts);

/* ---- Waiting (wait.c), and what any wait advances (progress.c) ---- */

/* What a rank says as it leaves: its rank, its collective steps, and then for each of its plans
 * the serial number and the exchanges finished. */
typedef struct ph_note {
    struct ph_note *next;
    int64_t count, *word;
} ph_note;

/* What the waits on one communicator share. */
typedef struct {
    ph_handle comm; /* it carries only notes: a probe drives MPI, and matches nothing else */
    int32_t rank, ranks, lock;
    bool crowded;     /* the node has more ranks than cores */
    int64_t stall_ns; /* zero for never */
    int64_t idle_burst_ns;
    ph_note *notes; /* in the order of their arrival */
    int64_t heard;  /* how many */
} ph_site;

/* The course of one wait, which may take several calls. */
typedef struct {
    int64_t limit_ns; /* negative for none */
    int64_t began, active, now, worked_ns;
    int32_t yields, deserter;
    bool crowded, sleepy, warned;
} ph_patience;

void ph_begin_wait(const ph_site *site, ph_patience *patience, int64_t limit_ns);
/* Call when a look has found nothing. Returns for how many nanoseconds to sleep, often none. */
int64_t ph_idle(ph_site *site, ph_patience *patience);
/* Drive MPI's progress and receive any notes, if this thread may. */
void ph_poll(ph_site *site);
void ph_forget_notes(ph_site *site);

/* A plan or a segment, as the list of those in flight knows it. */
typedef struct ph_operation {
    struct ph_operation *next, *previous;
    bool (*advance)(struct ph_operation *operation, int manner); /* says whether anything moved */
    ph_site *site;
    int32_t lock, mpi_error;
    bool listed, needs_help, polls, attended;
} ph_operation;

int ph_in_flight(void);
void ph_advance_all(void);

/* ---- Notified writes in one trip (channel.c) ---- */

enum { PH_BLOCK = 128, PH_BLOCK_DATA = 112, PH_CHANNEL_REQUESTS = 32 };

/* What it takes for a Put to leave. Set-up tries each in turn. */
enum ph_departure { PH_AT_ONCE, PH_WITH_A_GET, PH_WITH_A_FLUSH };

typedef struct {
    ph_handle win;
    int32_t rank, departure;
    bool forgetful;        /* MPI drops its records of requests without being flushed */
    int32_t pending, uses; /* requests that are not complete; those made since the last flush */
} ph_window;

/* A ring of blocks in each direction. Positions count the blocks since the beginning. */
typedef struct {
    ph_window *window;
    int32_t rank;
    char *inbox, *outbox; /* the outbox is a private image of the other rank's inbox */
    int64_t in_blocks, out_blocks, there;
    uint64_t taken, sent, released; /* MPI has done with the outbox up to `released` */
    int64_t received;               /* bytes of the frame that is arriving */
    uint64_t probed, flushed;
    ph_handle probe;
    uint8_t answer;
    uint32_t oldest, requests;
    struct {
        ph_handle request;
        uint64_t end;
    } put[PH_CHANNEL_REQUESTS];
} ph_channel;

/* ---- Replaying a plan (replay.c, and a file for each kind of link) ---- */

/* Where an array lies in the node's shared memory. */
typedef struct {
    uint64_t window;
    int64_t offset;
} ph_spot;

/* What a rank shows to one neighbour of its node. */
typedef struct {
    uint64_t started;     /* the number of its last exchange */
    uint8_t arrays_are[2]; /* in even and in odd exchanges: its own, shared, or private */
} ph_sign;

/* One direction's copy from array to array. */
typedef struct {
    uint64_t *turn; /* for even and for odd exchanges; null if there is no such copy */
    ph_spot *spots; /* of the sender's arrays, likewise */
    uintptr_t spare; /* where the data goes instead, if one end's arrays are private */
    int64_t spare_bytes;
} ph_direct;

typedef struct {
    ph_sign *mine, *theirs;
    uint32_t *bell; /* the other rank's */
    ph_direct send, receive;
    int64_t their_arrays;
    uintptr_t *their_own, *their_given; /* bases, in this process */
    ph_place outbox, inbox;             /* the double buffer */
    bool committed;
} ph_shm;

typedef struct {
    ph_channel channel;
    bool offers, fetches; /* that direction is too long for a frame, and goes by Get */
    bool receipt_due;     /* the other rank has yet to say that it has fetched */
    bool near, unaided;   /* within the node; and a Get there needs no help from its target */
    uint64_t earlier;     /* where the frames of earlier exchanges end */
    int64_t their_buffer, their_half, leave_at;
} ph_rma;

enum ph_path { PH_SHM, PH_P2P, PH_RMA };

/* All that one round exchanges with one other rank. */
typedef struct {
    int32_t todo; /* zero once the link has finished */
    int32_t rank, path;
    /* The data begins with an int64, the number of its bytes that are in use. Where the sender's
     * is zero, which both ends must agree on, the link sits the exchange out. */
    bool sized;
    uint64_t epoch; /* counts the starts */
    int64_t send_bytes;
    ph_handle *request; /* one for each part, the receives first */
    int32_t receives, requests, completed, tag;
    ph_handle comm;
    ph_shm shm;
    ph_rma *rma;
    const char *description; /* for messages */
} ph_link;

/* Complete what a link by RMA has under way. Its other end must be in MPI. */
void ph_close_rma(ph_link *link);

/* What MPI moves at once. It lies in a buffer, or in an array that needs no packing. */
typedef struct {
    ph_place place;
    int64_t bytes;
} ph_part;

/* A link's moves, for arrays of certain strides. */
typedef struct {
    ph_link *link;
    ph_moves unpack;
    const ph_part *outbox, *inbox;
    int32_t parts_out, parts_in;
    ph_moves send, receive, pack_spare, unpack_spare; /* the direct copies, and their stand-ins */
} ph_leg;

/* Local work. `arrays[k]` is the first element of the call's array k. */
typedef struct {
    void (*run)(const void *data, char *const *arrays);
    const void *data;
} ph_step;

typedef struct {
    ph_moves pack, local;
    ph_moves ordered; /* run last, once every link has finished */
    ph_leg *leg;
    const ph_step *before, *after;
    int32_t legs, befores, afters;
} ph_round;

/* What a NumPy array must be like for some moves to fit it. */
typedef struct {
    uintptr_t dtype; /* the object's address */
    int64_t ndim, elements;
    const int64_t *shape, *strides;
} ph_form;

struct ph_plan;

/* One route of a plan, such as the update of a halo, compiled for arrays of certain strides. */
typedef struct {
    struct ph_plan *plan;
    ph_round *round;
    int32_t rounds;
    bool own_strides, direct;
    const ph_form *form;
    const bool *copied_directly; /* for each array */
} ph_program;

/* One way to start an exchange. */
typedef struct {
    const ph_program *program;
    void *const *arrays; /* null for the plan's own */
    int32_t op;
} ph_call;

enum ph_state { PH_RESTING, PH_UNDER_WAY, PH_COMPLETE, PH_SHUT };

typedef struct ph_plan {
    ph_operation operation;
    int32_t state, round, op;
    const ph_program *program; /* the one in flight */
    bool local_done, uses_mpi, may_need_help;
    bool ended_unasked; /* the exchange has ended, but its `wait` may still come */
    uint8_t arrays_are;
    int64_t arrays;
    uintptr_t *base, *own, *given; /* the bases in use are one of the other two */
    ph_spot *spot;
    uint32_t *bell;
    int64_t serial, timeout_ns, starts, arrivals, awaited_arrivals;
    int64_t finished, copy_ns, wait_ns;
    ph_patience patience;
    const char *name; /* for messages */
} ph_plan;

/* Each returns a status. Those that wait return PH_RUNNING every few milliseconds, so that the
 * caller can look after signals, and go on with `ph_resume`. */
int ph_start(const ph_call *call);
int ph_exchange(const ph_call *call);
int ph_test(ph_plan *plan);
/* Like a test, but of this plan alone, and without driving MPI. */
int ph_advance(ph_plan *plan);
/* A wait also ends with PH_ARRIVED once `plan->arrivals` is above `seen`, unless that is negative.
 * It then leaves a complete exchange in flight. */
int ph_wait(ph_plan *plan, int64_t limit_ns, int64_t seen);
int ph_resume(ph_plan *plan);
/* Drop any exchange in flight, and refuse all calls from now on. */
void ph_close(ph_plan *plan);
/* A rank that the exchange waits for and that has left the program, or -1. */
int ph_deserter(ph_plan *plan);
/* Whether the exchange has come to `round`, and has the data of `link` in it, if one is given. */
bool ph_has_arrived(ph_plan *plan, int round, const ph_link *link);
/* A step that does the copies at `moves`. */
void ph_copy_step(const void *moves, char *const *arrays);
/* Put the message for a status in `text`. */
void ph_explain(ph_plan *plan, int status, char *text, int64_t size);

/* ---- NumPy's arrays, read without the interpreter (objects.c) ---- */

enum { PH_PLAIN_DTYPES = 24 };

/* Check the layout of objects on `sample`, a tuple of one array of that type, data and dtype. */
bool ph_learn_objects(uintptr_t sample, uintptr_t type, uintptr_t data, uintptr_t dtype,
                      int64_t header_bytes, int64_t tuple_bytes);
/* A dtype that holds no objects, and that is never freed. */
void ph_learn_dtype(uintptr_t dtype, int64_t bytes);
/* An exchange of the arrays in the Python tuple at `arrays`, in place of the call's. */
int ph_exchange_objects(const ph_call *call, uintptr_t arrays);

/* ---- GASPI's segments (segment.c, slots.c, lanes.c) ---- */

enum { PH_BELL_BYTES = 128, PH_DEPTH = 4096, PH_FRAMES_UNDER_WAY = 64 };

/* A rank's segment. A table of slots begins with its bell. */
typedef struct {
    int64_t size;
    char *data;
    uint32_t *table; /* null unless both are mapped into this process */
    int64_t holder;  /* the rank whose windows hold it */
    int64_t mail;    /* where that rank's receipts and inboxes lie in the window for them */
} ph_target;

struct ph_lanes;

typedef struct {
    ph_operation operation;
    const ph_target *target; /* by rank */
    int64_t slots, next_slot, timeout_ns;
    bool closed;
    struct ph_lanes *lanes; /* null if all ranks are mapped */
    int64_t posts;          /* under way */
    int64_t tickets;        /* counts the calls that have posted to a lane */
} ph_segment;

/* Contiguous bytes of this process, and their offset in the other's segment. */
typedef struct {
    int64_t offset;
    char *local;
    int64_t bytes;
} ph_piece;

enum ph_wish_kind {
    PH_A_SLOT,    /* one of `count` from `first` on, which `source` sets */
    PH_AN_ANSWER, /* from `source`, to the question whose number is `first` */
    PH_AN_EMPTY_QUEUE,
    PH_ROOM,
    PH_ALL_SENT,
    PH_ALL_DELIVERED
};

/* What a thread waits for. */
typedef struct {
    ph_segment *segment;
    int32_t kind;
    int64_t first, count, source, queue, found; /* a negative source is any rank */
    ph_patience patience;
} ph_wish;

/* `mail` holds a receipt for each rank, and from `inboxes` on a ring of `blocks` for each. */
bool ph_open_lanes(ph_segment *segment, ph_window *data, ph_window *mail_window, char *mail,
                   int64_t inboxes, char *outboxes, int64_t blocks, bool serves);
/* All that was posted must have been delivered, on all ranks. */
void ph_close_lanes(ph_segment *segment);
/* A notification follows unless `value` is zero. */
int ph_post(ph_segment *segment, int64_t rank, const ph_piece *piece, int64_t pieces, bool reading,
            int64_t slot, int64_t value, int64_t queue);
/* The same for one write, from the NumPy array at `source`. */
int ph_write_notify(ph_segment *segment, int64_t rank, int64_t offset, uintptr_t source,
                    int64_t slot, int64_t value, int64_t queue);
/* See whether a rank is in MPI. Returns the number of the question. */
int64_t ph_ask(ph_segment *segment, int64_t rank);
/* Whether a notification has ever gone down the lane to a rank. */
bool ph_has_notified(ph_segment *segment, int64_t rank);
int ph_await(ph_wish *wish);
/* A slot that is set now or very soon; else -1, also for bad arguments. */
int64_t ph_waitsome(ph_segment *segment, int64_t first, int64_t count);
/* Begins a wait for a queue, and says whether it is empty now or, with `linger`, very soon. */
bool ph_wait_queue(ph_segment *segment, int64_t queue, bool linger);
/* The value that the slot held, or -1 for bad arguments. */
int64_t ph_reset(ph_segment *segment, int64_t slot);
/* -1 if it may not be asked. */
int64_t ph_queue_size(ph_segment *segment, int64_t queue);
/* The ticket of the oldest call whose local side is still needed, or else the next one. */
int64_t ph_oldest_held(ph_segment *segment);
void ph_explain_wish(const ph_wish *wish, int status, char *text, int64_t size);
/* Each returns what was there before. */
uint64_t ph_fetch_add(uintptr_t word, uint64_t amount);
uint64_t ph_compare_swap(uintptr_t word, uint64_t expected, uint64_t value);

/* ---- The handles of pgashalo.h (public.c). Each is zero if memory has run out. ---- */

/* `reverse` may be null. Bit `op` of `ops` is set if it can combine by `op`. */
int64_t ph_plan_handle(const ph_call *call, const ph_program *reverse, int ops);
int64_t ph_segment_handle(ph_segment *segment);
void ph_revoke(int64_t handle);

/* ---- Calls from code that knows its arrays' strides only at run time (driver.c) ---- */

enum ph_verb { PH_EXCHANGE, PH_START, PH_ACCUMULATE, PH_START_ACCUMULATE, PH_TEST, PH_WAIT };
enum { PH_KNOWN_FORMS = 8, PH_NOT_YET = -1 };

/* One call. Every member is a word, so that generated code can fill it in. */
typedef struct {
    int64_t verb;
    const char *op; /* its name */
    int64_t op_bytes;
    const double *timeout; /* null for the halo's own */
    int64_t arrays;        /* none for the halo's own */
    void *const *data, *const *owner;
    int64_t words;
    const int64_t *word; /* the arrays' types, shapes and strides, which C only compares */
} ph_request;

typedef struct ph_driver {
    /* Returns a code of pgashalo.h, or PH_NOT_YET from a test. */
    int (*run)(struct ph_driver *driver, const ph_request *request);
    const uint32_t *text; /* the last failure's message, in code points */
    int64_t length;
    int64_t handle;
    struct {
        int64_t handle, words;
        const int64_t *word;
    } known[PH_KNOWN_FORMS];
    /* Python's parts. One adds a form to those known, or else sets the text and returns false. */
    bool (*learn)(void *self, const ph_request *request);
    void (*complain)(void *self, const char *message);
    void *self;
    void (*acquire)(void *owner), (*release)(void *owner);
    void **held; /* the owners of the arrays in flight */
    int64_t holds;
} ph_driver;

int ph_drive(ph_driver *driver, const ph_request *request);
void ph_let_go(ph_driver *driver);

/* ---- Exchanges that say which one they are (stamped.c) ---- */

enum ph_kind { PH_FORWARD, PH_LINEAR, PH_ADJOINT, PH_KINDS };
enum { PH_RECENT_STAMPS = 64 };

/* `origin` is the number of the exchange that this one derives from, or zero. */
typedef struct {
    int64_t number, halo, kind, batch, origin;
} ph_stamp;

/* The exchanges that one library makes on one communicator, which are numbered from 1. */
typedef struct {
    int32_t lock;
    bool failed;
    int64_t calls;
    ph_stamp recent[PH_RECENT_STAMPS]; /* by number */
} ph_sequence;

typedef struct ph_stamped {
    struct ph_stamped *next;
    int64_t key, halo;
    int32_t users;
    ph_sequence *sequence;
    const ph_program *program[PH_KINDS];
    ph_stamp *stamp; /* the one to send, then one from each neighbour */
    int64_t neighbours;
    const int64_t *bytes; /* of each array */
    void **arrays;
    /* Python's part, for a long wait or a failure. Returns null to go on, or else a message. */
    const char *(*attend)(void *self, int status, int64_t neighbour);
    void *self;
} ph_stamped;

void ph_enrol(ph_stamped *plan);
/* Returns once no thread is in an exchange of this plan, and none can begin. */
void ph_retire(ph_stamped *plan);
/* Exchange in place, on arrays of so many `bytes`, each a batch of the plan's own. `ticket` brings
 * the origin and takes the number. Returns null, or this thread's message for a failure. */
const char *ph_exchange_stamped(int64_t key, int kind, int64_t batch, int32_t *ticket,
                                int64_t arrays, void *const *data, const int64_t *bytes);

/* ---- The shared windows that hold users' arrays (shares.c) ---- */

/* `window` is its name on the whole node, and not zero. `ph_unmap` undoes it. */
bool ph_share(uint64_t window, uintptr_t address, int64_t bytes);

/* ---- The arithmetic of boundary rules (edits.c) ---- */

enum { PH_MOST_AXES = 32 };

/* A wall's value, with a stride for each axis of the field's arrays. It may change between calls. */
typedef struct {
    const char *address;
    int32_t type;
    int64_t stride[PH_MOST_AXES];
} ph_value;

/* A loop along one `axis` of the arrays. Its step i takes the value's index `at[i]`. */
typedef struct {
    int64_t count, dst_stride, src_stride, axis;
    const int64_t *at;
} ph_edit_dim;

/* dst = sign * src + factor * value. The boxes begin so many bytes into two of the call's arrays. */
typedef struct {
    int64_t dst_array, dst, src_array, src, factor;
    const ph_value *value;
    int32_t type, size, sign, dims;
    const ph_edit_dim *dim; /* at least two, the outermost first */
    bool like_next;         /* which has the same loops, type and sign, and other elements */
} ph_edit;

typedef struct {
    const ph_edit *edit;
    int64_t count;
} ph_edits;

/* A step of a round, whose data is a `ph_edits`. */
void ph_edit_all(const void *edits, char *const *arrays);

/* ---- Memory (memory.c) ---- */

enum { PH_HUGE_PAGE = 2097152 };

/* Map a file, or zeroed private memory if `fd` is negative. Null on failure. */
void *ph_map(int fd, int64_t bytes);
void ph_unmap(void *address, int64_t bytes);
/* Back a range with memory now. False if touching it would raise SIGBUS. */
bool ph_populate(uintptr_t address, int64_t bytes);
/* Ask for huge pages on a range of a mapped file. The kernel may decline. */
void ph_collapse(uintptr_t address, int64_t bytes);

/* ---- A forked child (fork.c) ---- */

/* Before a fork: bring a private copy up to date. */
void ph_mirror(uintptr_t copy, uintptr_t original, int64_t bytes);
/* In the child: make a window private zeros, and move the copy onto its own part, or bar that. */
bool ph_detach(uintptr_t window, int64_t bytes, uintptr_t own, int64_t own_bytes, uintptr_t copy);
/* End the process with the status last set, and run no exit handler. */
void ph_set_exit_status(int status);
void ph_exit_now(void);

#endif
