/* An NVTX tool whose push and pop do nothing. */
#include <nvtx3/nvToolsExt.h>

static int push(const char *name) { return 0; }
static int pop(void) { return 0; }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable slots;
    unsigned size;
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &slots, &size);
    *slots[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *slots[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
