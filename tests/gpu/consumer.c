// A CUPTI consumer for CUDA_INJECTION64_PATH, with forkline's kinds of activity and none of its code.
// It loads the library that CUPTI names, and does nothing with the records unless CAPTURE names a file.
//
// A capture is a series of: the record's size (u32), its bytes, a name's size (u32), and that name with its NUL.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DRIVER = 4, RUNTIME = 5, DEVICE = 8, KERNEL = 10, BUFFER_BYTES = 1 << 20 };
#define CALL(name, ...) ((int (*)())dlsym(cupti, "cupti" #name))(__VA_ARGS__)

static void *cupti;
static FILE *capture;

static void put(const void *bytes, uint32_t size) { fwrite(&size, 4, 1, capture), fwrite(bytes, 1, size, capture); }

static void save(uint8_t *record, size_t size) {
    uint32_t *words = (uint32_t *)record;
    const char *name = "";
    if (words[0] == KERNEL || words[0] == DEVICE) name = *(char **)(record + (words[0] == KERNEL ? 104 : 136));
    if (words[0] == DRIVER || words[0] == RUNTIME) CALL(GetCallbackName, words[0] == DRIVER ? 1 : 2, words[1], &name);
    // A capture is shared, so it does not identify the card.
    for (int i = 0; words[0] == DEVICE && i < 16; i++) record[120 + i] = 0x11 * i;
    put(record, size), put(name ? name : "", name ? strlen(name) + 1 : 1);
}

static void lend(uint8_t **buffer, size_t *size, size_t *max_records) {
    *buffer = malloc(BUFFER_BYTES), *size = BUFFER_BYTES, *max_records = 0;
}

static void take_back(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    uint8_t *next = NULL, *record = NULL;
    while (capture && CALL(ActivityGetNextRecord, buffer, used, &next) == 0) {
        if (record) save(record, next - record);
        record = next;
    }
    if (record) save(record, buffer + used - record);
    free(buffer);
}

static void finish(void) { CALL(ActivityFlushAll, 1); }

int InitializeInjection(void) {
    static const int kinds[] = {8, 9, 1, 2, 4, 5, 10, 22, 38};
    if (!(cupti = dlopen(getenv("CUPTI"), RTLD_LAZY))) abort();
    if (getenv("CAPTURE")) capture = fopen(getenv("CAPTURE"), "w");
    if (CALL(SetThreadIdType, 1) || CALL(ActivityRegisterCallbacks, lend, take_back)) abort();
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (CALL(ActivityEnable, kinds[i])) abort();
    return !atexit(finish);
}
