/* Null arguments give 6 events with no name. A struct that ends at an unreadable page gives one in category 9. */
#include <sys/mman.h>

#include "signed.h"

int main(void) {
    nvtxMarkA(NULL), nvtxMarkW(NULL), nvtxMarkEx(NULL);
    CHECK(nvtxRangePushA(NULL) == 0 && nvtxDomainRangePushEx(NULL, NULL) == 1);
    CHECK(nvtxDomainRangePop(NULL) == 1 && nvtxRangePop() == 0);
    nvtxRangeEnd(nvtxRangeStartEx(NULL)), nvtxRangeEnd(0), nvtxRangeEnd(12345);
    CHECK(nvtxDomainRegisterStringA(NULL, NULL) && nvtxDomainCreateA(NULL));
    nvtxDomainResourceCreate(NULL, NULL), nvtxDomainDestroy(NULL);

    int page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + page, page, PROT_NONE) == 0);
    nvtxEventAttributes_t event = named("beyond the size");
    event.size = 16, event.category = 9;
    nvtxMarkEx(memcpy(pages + page - 16, &event, 16));
}
