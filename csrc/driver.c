/* A halo's calls for generated code, such as Numba's, whose arrays may have any strides.
 *
 * A request describes its arrays in some words. The first time that these are seen, Python checks
 * them and compiles a call. From then on they lead straight to that call's handle.
 */
#include <string.h>

#include "../pgashalo/interop/include/pgashalo.h"
#include "core.h"

static int64_t known_handle(const ph_driver *driver, const ph_request *request) {
    for (int k = 0; k < PH_KNOWN_FORMS; k++)
        if (driver->known[k].words == request->words &&
            !memcmp(driver->known[k].word, request->word, (size_t)request->words * sizeof(int64_t)))
            return driver->known[k].handle;
    return 0;
}

static int op_of(const ph_request *request) {
    static const char *const NAMES[] = {[PH_REPLACE] = "replace", [PH_SUM] = "sum",
                                        [PH_MIN] = "min", [PH_MAX] = "max", [PH_PROD] = "prod"};
    for (int op = 0; op <= PH_PROD; op++)
        if ((int64_t)strlen(NAMES[op]) == request->op_bytes &&
            !memcmp(NAMES[op], request->op, (size_t)request->op_bytes))
            return op;
    return -1;
}

void ph_let_go(ph_driver *driver) {
    while (driver->holds) driver->release(driver->held[--driver->holds]);
}

/* The caller's arrays may go out of scope while their exchange is in flight. */
static void hold(ph_driver *driver, const ph_request *request) {
    for (int64_t k = 0; k < request->arrays; k++)
        if (request->owner[k]) driver->acquire(driver->held[driver->holds++] = request->owner[k]);
}

static int begin(ph_driver *driver, const ph_request *request, int64_t handle) {
    void *const *arrays = request->arrays ? request->data : NULL;
    const int64_t verb = request->verb;
    const int code = verb == PH_EXCHANGE     ? pgashalo_exchange(handle, arrays)
                     : verb == PH_START      ? pgashalo_start(handle, arrays)
                     : verb == PH_ACCUMULATE ? pgashalo_accumulate(handle, op_of(request), arrays)
                                       : pgashalo_start_accumulate(handle, op_of(request), arrays);
    if (code == PGASHALO_BAD_CALL || code == PGASHALO_BAD_HANDLE) return code;
    ph_let_go(driver);
    if (code || verb == PH_START || verb == PH_START_ACCUMULATE) hold(driver, request);
    return code;
}

int ph_drive(ph_driver *driver, const ph_request *request) {
    int64_t handle = driver->handle;
    if (request->arrays && !(handle = known_handle(driver, request))) {
        if (!driver->learn(driver->self, request)) return PGASHALO_BAD_CALL;
        handle = known_handle(driver, request);
    }
    int code, done = true;
    if (request->verb == PH_TEST) {
        code = pgashalo_test(handle, &done);
    } else if (request->verb == PH_WAIT) {
        code = request->timeout ? pgashalo_wait_for(handle, *request->timeout) : pgashalo_wait(handle);
        if (!code) ph_let_go(driver);
    } else {
        code = begin(driver, request, handle);
    }
    if (code) driver->complain(driver->self, pgashalo_error());
    return code ? code : done ? PGASHALO_SUCCESS : PH_NOT_YET;
}
