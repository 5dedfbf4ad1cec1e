/* Clears its environment before its first NVTX call, and emits 3 ranges. */
#include "signed.h"

int main(void) {
    CHECK(clearenv() == 0);
    emit_signed("cleared", 3);
}
