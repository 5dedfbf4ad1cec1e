/* Each call of NVTX's CORE and CORE2 modules, with what it must return. */
#include <errno.h>

#include "signed.h"

#define EX(name) (event = named(name), &event)

static void *end_elsewhere(void *id) {
    nvtxNameOsThreadW(gettid(), L"ender");
    nvtxRangeEnd((nvtxRangeId_t)id);
    return NULL;
}

int main(void) {
    nvtxEventAttributes_t event;
    nvtxInitialize(NULL);
    errno = EDOM;
    nvtxMarkA("mark a"), nvtxMarkW(L"mark ∞"), nvtxMarkEx(EX("mark ex"));
    CHECK(nvtxRangePushA("push a") == 0 && nvtxRangePushW(L"push ∞") == 1 && nvtxRangePushEx(EX("push ex")) == 2);
    nvtxDomainHandle_t a = nvtxDomainCreateA("a"), w = nvtxDomainCreateW(L"∞");
    CHECK(a && w && a != w && nvtxDomainCreateA("∞") == w);
    CHECK(nvtxDomainRangePushEx(a, EX("domain push")) == 0);
    CHECK(nvtxRangePop() == 2 && nvtxRangePop() == 1 && nvtxRangePop() == 0 && nvtxRangePop() < 0);
    CHECK(nvtxDomainRangePop(w) < 0 && nvtxDomainRangePop(a) == 0);

    nvtxRangeId_t first = nvtxRangeStartA("start a"), second = nvtxRangeStartW(L"start ∞");
    nvtxRangeId_t third = nvtxRangeStartEx(EX("start ex")), fourth = nvtxDomainRangeStartEx(w, EX("domain start"));
    CHECK(first && second && third && fourth && first != second && second != third && third != fourth);
    nvtxRangeEnd(first), nvtxRangeEnd(second), nvtxDomainRangeEnd(w, fourth);

    nvtxNameCategoryA(1, "one"), nvtxNameCategoryW(2, L"two");
    nvtxDomainNameCategoryA(a, 3, "three"), nvtxDomainNameCategoryW(a, 4, L"four");
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(a, "registered a"), nvtxDomainMarkEx(a, &event);
    event.message.registered = nvtxDomainRegisterStringW(a, L"registered ∞"), nvtxDomainMarkEx(a, &event);

    event = named("value"), event.category = 1, event.colorType = NVTX_COLOR_ARGB, event.color = 0xff000001;
#define VALUE(type, member, value) \
    event.payloadType = NVTX_PAYLOAD_TYPE_##type, event.payload.member = value, nvtxMarkEx(&event)
    VALUE(UNSIGNED_INT64, ullValue, 1ull << 40), VALUE(INT64, llValue, -2), VALUE(DOUBLE, dValue, 0.5);
    VALUE(UNSIGNED_INT32, uiValue, 4000000000), VALUE(INT32, iValue, -5), VALUE(FLOAT, fValue, 1.5);

    nvtxNameOsThreadA(gettid(), "replaced");
    nvtxResourceAttributes_t thread_name = {
        NVTX_VERSION, NVTX_RESOURCE_ATTRIB_STRUCT_SIZE, NVTX_RESOURCE_TYPE_GENERIC_THREAD_POSIX,
        {.ullValue = pthread_self()}, NVTX_MESSAGE_TYPE_ASCII, {.ascii = "starter"}};
    nvtxResourceHandle_t resource = nvtxDomainResourceCreate(a, &thread_name);
    CHECK(resource);
    nvtxDomainResourceDestroy(resource), nvtxDomainDestroy(a);
    CHECK(errno == EDOM);

    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, end_elsewhere, (void *)third) == 0 && pthread_join(thread, NULL) == 0);
}
