//===- FmaPeak.cpp - The most arithmetic that this machine can do ---------===//
//
// Prints the FLOP/s of independent fused multiply-adds on all cores, which the
// benchmarks give their own speeds as a share of.
//
//===----------------------------------------------------------------------===//

#include "llvm/Support/Format.h"
#include "llvm/Support/Threading.h"
#include "llvm/Support/raw_ostream.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

/// Enough chains to hide the latency, and few enough for 16 registers.
constexpr int kChains = 12;
constexpr int kSteps = 1 << 24;

template <int Lanes>
[[gnu::always_inline]] static inline void multiplyAndAdd() {
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;
  volatile float unknown = 0.5F;
  Vector factor = Vector{} + unknown, chains[kChains];
  for (Vector &chain : chains)
    chain = Vector{} + unknown;
  for (int step = 0; step < kSteps; ++step)
#pragma unroll
    for (Vector &chain : chains)
      chain = __builtin_elementwise_fma(chain, factor, factor);
  for (Vector &chain : chains)
    for (int lane = 0; lane < Lanes; ++lane)
      unknown = unknown + chain[lane];
}

static double measure(void (*work)(), int lanes) {
  unsigned cores = llvm::hardware_concurrency().compute_thread_count();
  double best = 0;
  for (int attempt = 0; attempt < 10; ++attempt) {
    auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> threads(cores);
    for (std::thread &thread : threads)
      thread = std::thread(work);
    for (std::thread &thread : threads)
      thread.join();
    std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    best =
        std::max(best, 2.0 * cores * lanes * kChains * kSteps / time.count());
  }
  return best;
}

static void print(const char *name, double flops) {
  llvm::outs() << name << ": " << llvm::format("%.0f", flops) << '\n';
}

/// A register holds half as many f64, and takes as long.
static void printBothTypes(double f32) {
  print("f32", f32);
  print("f64", f32 / 2);
}

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] static void runAvx2() { multiplyAndAdd<8>(); }
[[gnu::target("avx512f"), clang::min_vector_width(512)]] static void
runAvx512() {
  multiplyAndAdd<16>();
}

int main() {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    llvm::errs() << "error: this CPU has no fused multiply-add\n";
    return 1;
  }
  double avx2 = measure(runAvx2, 8);
  printBothTypes(__builtin_cpu_supports("avx512f") ? measure(runAvx512, 16)
                                                   : avx2);
  print("AVX2", avx2);
}
#else
int main() { printBothTypes(measure(multiplyAndAdd<4>, 4)); }
#endif
