/* Text that would do harm if any output took it for more than text. */
#include "emit.h"

int main(void) {
    const char *names[] = {"</script><!--", "a,\"b\"\n'c'", "\033[2J\033]0;x\a\xc2\x9b", "bad \xff\xfe", "'); DROP TABLE StringIds;--"};
    for (int i = 0; i < 5; i++) emit(names[i], 1);
    nvtxEventAttributes_t event = {NVTX_VERSION, sizeof event, .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = "x"};
    const char *formulas[] = {"=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1"};
    for (int i = 0; i < 6; i++) {
        nvtxDomainHandle_t domain = nvtxDomainCreateA(formulas[i]);
        nvtxDomainRangePushEx(domain, &event);
        nvtxDomainRangePop(domain);
    }
    return 0;
}
