/* What XLA calls for an exchange. It is compiled on first use, against the installed JAX's header.
 *
 * The operands are JAX's token, the ticket and the arrays, and so are the results. XLA gives each
 * array's result the memory of its operand, after a copy if that is still needed.
 */
#include <stdint.h>
#include <string.h>

#include "xla/ffi/api/c_api.h"

enum { TOKEN, TICKET, FIRST_ARRAY };
enum { BATCH, ITEM_BYTES, KEY, KIND }; /* XLA sorts the attributes by name */

/* Python sets this to the core's ph_exchange_stamped. */
const char *(*pgashalo_xla_target)(int64_t key, int kind, int64_t batch, int32_t *ticket,
                                   int64_t arrays, void *const *data, const int64_t *bytes);

static int64_t number(const XLA_FFI_CallFrame *frame, int attribute) {
    return *(const int64_t *)((const XLA_FFI_Scalar *)frame->attrs.attrs[attribute])->value;
}

static XLA_FFI_Error *failure(const XLA_FFI_CallFrame *frame, const char *message) {
    XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, NULL, message,
                                       XLA_FFI_Error_Code_ABORTED};
    return frame->api->XLA_FFI_Error_Create(&error);
}

XLA_FFI_Error *pgashalo_xla_handler(XLA_FFI_CallFrame *frame) {
    XLA_FFI_Extension_Base *question = frame->extension_start;
    if (question && question->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata *answer = ((XLA_FFI_Metadata_Extension *)question)->metadata;
        answer->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL,
                                                    XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
        answer->traits = 0;
        return NULL;
    }

    XLA_FFI_Buffer **operand = (XLA_FFI_Buffer **)frame->args.args;
    XLA_FFI_Buffer **result = (XLA_FFI_Buffer **)frame->rets.rets;
    const int64_t *item_bytes = ((const XLA_FFI_Array *)frame->attrs.attrs[ITEM_BYTES])->data;
    const int64_t arrays = frame->args.size - FIRST_ARRAY;
    void *data[arrays];
    int64_t bytes[arrays];
    for (int64_t k = 0; k < arrays; k++) {
        const XLA_FFI_Buffer *from = operand[FIRST_ARRAY + k], *to = result[FIRST_ARRAY + k];
        data[k] = to->data;
        bytes[k] = item_bytes[k];
        for (int64_t axis = 0; axis < to->rank; axis++) bytes[k] *= to->dims[axis];
        if (to->data != from->data) memcpy(to->data, from->data, (size_t)bytes[k]);
    }
    int32_t *ticket = result[TICKET]->data;
    *ticket = *(const int32_t *)operand[TICKET]->data;
    const char *message = pgashalo_xla_target(number(frame, KEY), (int)number(frame, KIND),
                                              number(frame, BATCH), ticket, arrays, data, bytes);
    return message ? failure(frame, message) : NULL;
}
