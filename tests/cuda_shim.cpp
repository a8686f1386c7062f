// Runs kernels/selection.cu on a CPU. A block's threads are coroutines that run from barrier to barrier, in a new
// random order each time, so a missing barrier gives wrong results.

#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
using std::max, std::min;

static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t scheduler, threads[THREADS];
static std::function<void()> body;
static int waiting, votes, verdict;

static int __syncthreads_or(int vote) {
    waiting++;
    votes |= vote;
    swapcontext(&threads[threadIdx.x], &scheduler);
    return verdict;
}
static void __syncthreads() { __syncthreads_or(0); }
template <class T> T atomicExch(T* at, T value) { return std::exchange(*at, value); }
template <class T> T atomicOr(T* at, T value) { return std::exchange(*at, *at | value); }
template <class T> T atomicAnd(T* at, T value) { return std::exchange(*at, *at & value); }

#include "selection.cu"

// Returns whether every barrier was reached by all of a block's threads.
static bool run_blocks(long long blocks) {
    constexpr int STACK = 1 << 15;
    static std::vector<char> stacks(THREADS * STACK);
    std::vector<unsigned> order(THREADS);
    std::iota(order.begin(), order.end(), 0);
    std::mt19937 random;
    for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
        for (unsigned thread : order) {
            getcontext(&threads[thread]);
            threads[thread].uc_stack.ss_sp = &stacks[thread * STACK];
            threads[thread].uc_stack.ss_size = STACK;
            threads[thread].uc_link = &scheduler;
            makecontext(&threads[thread], [] { body(); }, 0);
        }
        do {
            waiting = votes = 0;
            std::shuffle(order.begin(), order.end(), random);
            for (unsigned thread : order) swapcontext(&scheduler, &threads[threadIdx.x = thread]);
            verdict = votes;
        } while (waiting == THREADS);
        if (waiting) return false;
    }
    return true;
}

// bit_cast refuses to compile a kernel with a parameter that is not 64 bits wide, as the launcher's all are.
template <class... Parameters> bool launch(void (*kernel)(Parameters...), long long blocks, const long long* words, int count) {
    body = [=] {
        [=]<size_t... i>(std::index_sequence<i...>) {
            kernel(std::bit_cast<Parameters>(words[i])...);
        }(std::index_sequence_for<Parameters...>{});
    };
    return count == sizeof...(Parameters) && run_blocks(blocks);
}

#define EXPORT(kernel)                                                                   \
    extern "C" bool launch_##kernel(long long blocks, const long long* words, int count) { \
        return launch(kernel, blocks, words, count);                                     \
    }
EXPORT(self_overlap)
EXPORT(suppress)
