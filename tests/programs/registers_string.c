// Three ranges of one name. The first and the last give it as a registered string.
#include "emit.h"

int main(void) {
    nvtxEventAttributes_t attributes = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringA(NULL, "layer");
    nvtxRangePushEx(&attributes), nvtxRangePop();
    nvtxRangePushA("layer"), nvtxRangePop();
    nvtxRangeEnd(nvtxRangeStartEx(&attributes));
}
