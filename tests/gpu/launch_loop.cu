// Prints the microseconds that each of 200,000 tiny launches took. With an argument, it never stops.
#include <chrono>
#include <stdio.h>

__global__ void tiny() {}

int main(int argc, char **argv) {
    const int launches = 200000;
    tiny<<<1, 1>>>();
    cudaDeviceSynchronize();
    if (argc > 1) puts("launching"), fflush(stdout);
    while (argc > 1) tiny<<<1, 1>>>();
    auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < launches; i++) tiny<<<1, 1>>>();
    if (cudaDeviceSynchronize()) return 1;
    printf("%f\n", std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count() / launches);
}
