// A library for Python's ctypes, since the nvtx package cannot name threads.
#include <nvtx3/nvToolsExt.h>
#include <sys/syscall.h>
#include <unistd.h>

void name_thread(void) { nvtxNameOsThreadA(syscall(SYS_gettid), "from nvtx"); }
