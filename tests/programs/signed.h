/* Ranges that carry their emitter's pid and tid as a value, so that a test can check whom they were given to. */
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>

#include "emit.h"

static inline nvtxEventAttributes_t named(const char *name) {
    return (nvtxEventAttributes_t){
        NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = name};
}

static inline int push_signed(const char *name) {
    nvtxEventAttributes_t event = named(name);
    event.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
    event.payload.ullValue = syscall(SYS_getpid) << 24 | syscall(SYS_gettid);
    return nvtxRangePushEx(&event);
}

static inline void emit_signed(const char *name, long ranges) {
    while (ranges--) {
        push_signed(name);
        nvtxRangePop();
    }
}
