/* Takes the steps that stdin names. A full stop asks for a line of output, with its pid. */
#include "emit.h"
#include <string.h>
#include <wchar.h>

static char *word(void) {
    char *text;
    return scanf("%ms", &text) == 1 ? text : NULL;
}

static nvtxDomainHandle_t domain;

/* In the current domain, as a registered string. */
static nvtxEventAttributes_t *registered(const char *name) {
    static nvtxEventAttributes_t attributes = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringA(domain, name);
    return &attributes;
}

int main(void) {
    nvtxRangeId_t id = 0;
    nvtxEventAttributes_t kept;
    wchar_t wide[64];
#define STEP(name) else if (!strcmp(step, name))
    for (char *step, *name; (step = word());) {
        if (!strcmp(step, ".")) dprintf(1, "%d\n", getpid());
        STEP("emit") name = word(), emit(name, atol(word()));
        STEP("push") nvtxRangePushA(word());
        STEP("push-wide") swprintf(wide, 64, L"%s", word()), nvtxRangePushW(wide);
        STEP("pop") nvtxRangePop();
        STEP("depth") dprintf(1, "%d\n", nvtxRangePushA("probe")), nvtxRangePop();
        STEP("start") id = nvtxRangeStartA(word());
        STEP("end") nvtxRangeEnd(id);
        STEP("mark") nvtxMarkA(word());
        STEP("domain") domain = nvtxDomainCreateA(word());
        STEP("domain-push") nvtxDomainRangePushEx(domain, registered(word()));
        STEP("domain-pop") nvtxDomainRangePop(domain);
        STEP("register") kept = *registered(word());
        STEP("use") nvtxDomainRangePushEx(domain, &kept), nvtxDomainRangePop(domain);
        STEP("name-thread") nvtxNameOsThreadA(gettid(), word());
        STEP("nap") usleep(2000);
        STEP("call") getppid();
        STEP("fork") { name = word(); pid_t child = fork(); child ? (void)reap(child) : (emit(name, 1), nvtxRangePop(), _exit(0)); }
        STEP("run") CHECK(scanf(" %m[^\n]", &name) == 1 && system(name) == 0);
        STEP("exit") return atoi(word());
        else abort();
    }
}
