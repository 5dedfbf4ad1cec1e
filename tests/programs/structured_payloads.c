/* The payload extension in the manner of NCCL (ids of its own, an enum, data at the pop) and of JAX (strings). */
#include <nvtx3/nvToolsExtPayload.h>

#include "signed.h"

enum { COLLECTIVE = 1 << 24, OPERATION };

static uint64_t describe(nvtxDomainHandle_t domain, uint64_t id, nvtxPayloadSchemaEntry_t *entries, size_t count) {
    nvtxPayloadSchemaAttr_t schema = {
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
            NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES | (id ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID : 0),
        .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries, .numEntries = count, .schemaId = id};
    return nvtxPayloadSchemaRegister(domain, &schema);
}

static void push(nvtxDomainHandle_t domain, const char *name, nvtxPayloadData_t *data) {
    nvtxEventAttributes_t event = named(name);
    if (data) event.payloadType = NVTX_PAYLOAD_TYPE_EXT, event.reserved0 = 1, event.payload.ullValue = (uintptr_t)data;
    CHECK(nvtxDomainRangePushEx(domain, &event) == 0);
}

int main(void) {
    nvtxDomainHandle_t nccl = nvtxDomainCreateA("NCCL"), tsl = nvtxDomainCreateA("TSL");
    nvtxPayloadEnumAttr_t operations = {
        NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES |
            NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE | NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID,
        NULL, (nvtxPayloadEnum_t[]){{"Sum", 0}, {"Max", 2}}, 2, sizeof(int), OPERATION};
    CHECK(nvtxPayloadEnumRegister(nccl, &operations) == OPERATION && nvtxDomainIsEnabled(nccl));
    nvtxPayloadSchemaEntry_t fields[] = {{0, NVTX_PAYLOAD_ENTRY_TYPE_SIZE, "bytes"}, {0, OPERATION, "op", .offset = 8}};
    CHECK(describe(nccl, COLLECTIVE, fields, 2) == COLLECTIVE);
    struct { size_t bytes; int op; } collective = {4096, 2};
    nvtxPayloadData_t data = {COLLECTIVE, sizeof collective, &collective};
    push(nccl, "at push", &data), nvtxDomainRangePop(nccl);
    push(nccl, "at pop", NULL);
    CHECK(nvtxRangePopPayload(nccl, &data, 1) == 0);

    nvtxPayloadSchemaEntry_t hlo = {0, NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE, "hlo"};
    nvtxStringHandle_t text = nvtxDomainRegisterStringA(tsl, "add(a, b)");
    push(tsl, "thunk", &(nvtxPayloadData_t){describe(tsl, 0, &hlo, 1), sizeof text, &text}), nvtxDomainRangePop(tsl);

    nvtxPayloadSchemaEntry_t message = {NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING};
    const char *name = "by field";
    data = (nvtxPayloadData_t){describe(tsl, 0, &message, 1), sizeof name, &name};
    nvtxMarkPayload(tsl, &data, 1);
    CHECK(nvtxRangePushPayload(tsl, &data, 1) == 0 && nvtxRangePopPayload(tsl, NULL, 0) == 0);
    nvtxRangeEndPayload(tsl, nvtxRangeStartPayload(tsl, &data, 1), NULL, 0);
}
