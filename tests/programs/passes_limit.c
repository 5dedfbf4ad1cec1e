/* passes_limit MODE: goes past one of the limits in docs/limits.md.
 *   payload BYTES FIELDS  marks with a structured payload that has so many strings of that length
 *   mlockall              locks its memory by an instruction of its own, and prints the result
 *   descriptors           waits on the last of 1,500 pipes, and prints the pid of the child that ends the wait */
#include <nvtx3/nvToolsExtPayload.h>
#include <string.h>
#include <sys/mman.h>

#include "cpu.h"
#include "emit.h"

static void mark_with_strings(size_t bytes, size_t count) {
    char *text = memset(calloc(1, bytes + 1), 'x', bytes), *strings[8];
    nvtxPayloadSchemaEntry_t fields[8];
    for (size_t at = 0; at < count; at++) {
        fields[at] = (nvtxPayloadSchemaEntry_t){0, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, &"abcdefgh"[at], .offset = 8 * at};
        strings[at] = text;
    }
    nvtxPayloadSchemaAttr_t schema = {NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                                          NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
                                      .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = fields, .numEntries = count};
    nvtxMarkPayload(NULL, &(nvtxPayloadData_t){nvtxPayloadSchemaRegister(NULL, &schema), 8 * count, strings}, 1);
}

static void wait_on_last_pipe(void) {
    int ends[2];
    for (int made = 0; made < 1500; made++) CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (!child) {
        CHECK(!system("until grep -q ') S' /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/stat; do :; done"));
        _exit(write(ends[1], "x", 1) != 1);
    }
    CHECK(read(ends[0], &(char){0}, 1) == 1 && reap(child) == 0);
    printf("%d", child);
}

int main(int argc, char **argv) {
    emit("first", 1);
    if (!strcmp(argv[1], "payload")) mark_with_strings(atol(argv[2]), atol(argv[3]));
    if (!strcmp(argv[1], "mlockall")) printf("%ld", raw_syscall(SYS_mlockall, MCL_CURRENT, 0, 0));
    if (!strcmp(argv[1], "descriptors")) wait_on_last_pipe();
}
