/* every_shape NAME: gives NAME to a range, a mark, a domain, a thread and a start/end range, and dies with one open. */
#include <signal.h>

#include "emit.h"

int main(int argc, char **argv) {
    nvtxNameOsThreadA(gettid(), argv[1]);
    nvtxRangeId_t started = nvtxRangeStartA(argv[1]);
    nvtxEventAttributes_t event = {NVTX_VERSION, sizeof event, .messageType = NVTX_MESSAGE_TYPE_ASCII};
    event.message.ascii = argv[1];
    nvtxDomainMarkEx(nvtxDomainCreateA(argv[1]), &event);
    nvtxRangePushA(argv[1]);
    nvtxRangeEnd(started);
    raise(SIGKILL);
}
