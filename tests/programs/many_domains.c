/* Opens a range in each of 200 domains, named as its domain is, and closes them in the same order. */
#include "signed.h"

int main(void) {
    nvtxDomainHandle_t domains[200];
    for (int i = 0; i < 200; i++) {
        char name[16];
        sprintf(name, "%d", i);
        nvtxEventAttributes_t event = named(name);
        nvtxDomainRangePushEx(domains[i] = nvtxDomainCreateA(name), &event);
    }
    for (int i = 0; i < 200; i++) nvtxDomainRangePop(domains[i]);
}
