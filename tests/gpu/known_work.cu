// A known amount of each kind of work, and then the ending that the argument names.
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

namespace demo {
template <typename T> __global__ void scale(T *data, T factor) {
    __shared__ T tile[64];
    tile[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = tile[31 - threadIdx.x] * factor;
}
}
extern "C" __global__ void in_graph(float *data) { data[0] += 1; }

static char host[1 << 20];

static void work() {
    float *a, *b;
    cudaStream_t stream;
    cudaMalloc(&a, sizeof host), cudaMalloc(&b, sizeof host), cudaStreamCreate(&stream);
    for (int i = 0; i < 3; i++) cudaMemcpy(a, host, sizeof host, cudaMemcpyHostToDevice);
    cudaMemset(b, 7, 4096);
    nvtxRangePushA("scaling");
    for (int i = 0; i < 10; i++) demo::scale<<<dim3(4, 3, 2), dim3(32, 2, 1), 512, stream>>>(a, 2.f);
    nvtxRangePop();

    cudaGraph_t graph;
    cudaGraphExec_t replay;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int i = 0; i < 3; i++) in_graph<<<1, 1, 0, stream>>>(a);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiateWithFlags(&replay, graph, 0);
    for (int i = 0; i < 4; i++) cudaGraphLaunch(replay, stream);
    cudaStreamSynchronize(stream);

    cudaMemcpy(b, a, 8192, cudaMemcpyDeviceToDevice);
    for (int i = 0; i < 2; i++) cudaMemcpy(host, b, 1000, cudaMemcpyDeviceToHost);
    if (cuCtxSynchronize() || cudaGetLastError()) exit(1);
    cudaSetDevice(999);
    cudaGetLastError();
}

int main(int argc, char **argv) {
    auto ends_by = [&](const char *way) { return argc > 1 && !strcmp(argv[1], way); };
    work();
    if (ends_by("_exit")) _exit(0);
    if (ends_by("exec")) execlp("true", "true", NULL);
    if (ends_by("term")) raise(SIGTERM);
    if (ends_by("abort")) abort();
    if (ends_by("kill")) usleep(100000), raise(SIGKILL);
    if (ends_by("reset")) cudaDeviceReset();
    for (int i = 0; ends_by("fork") && i < 300; i++) {
        if (!fork()) exit(0);
        wait(NULL);
    }
}
