/* long_names BYTES: a range with a name that long, and one with the same name registered. */
#include "signed.h"

int main(int argc, char **argv) {
    size_t bytes = atol(argv[1]);
    char *name = memset(calloc(bytes + 1, 1), 'x', bytes);
    emit(name, 1);
    nvtxEventAttributes_t event = named(NULL);
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(NULL, name);
    nvtxRangePushEx(&event), nvtxRangePop();
}
