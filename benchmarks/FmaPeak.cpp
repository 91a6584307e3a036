//===- FmaPeak.cpp - The most arithmetic that this machine can do ---------===//
//
// Prints the FLOP/s of independent fused multiply-adds on all cores, which the
// benchmarks give their own speeds as a share of. A run is short, so that it
// can take turns with them.
//
//===----------------------------------------------------------------------===//

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/raw_ostream.h"

#include <chrono>
#include <numeric>
#include <sched.h>
#include <thread>
#include <vector>

/// Enough chains to hide the latency, and few enough for 16 registers.
constexpr int kChains = 12;
constexpr int kSteps = 1 << 22;
constexpr int kAttempts = 9;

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

static double measureOn(int cpu, void (*work)(), int lanes) {
  // New threads may else share one CPU for longer than they run.
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  sched_setaffinity(0, sizeof only, &only);

  std::vector<double> speeds;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    auto start = std::chrono::steady_clock::now();
    work();
    std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    speeds.push_back(2.0 * lanes * kChains * kSteps / time.count());
  }
  llvm::sort(speeds);
  return speeds[kAttempts / 2];
}

/// Adds up the median speeds of all CPUs, which work at the same time.
static double measure(void (*work)(), int lanes) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<double> speeds(CPU_SETSIZE);
  std::vector<std::thread> threads;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
    if (CPU_ISSET(cpu, &allowed))
      threads.emplace_back(
          [&, cpu] { speeds[cpu] = measureOn(cpu, work, lanes); });
  for (std::thread &thread : threads)
    thread.join();
  return std::reduce(speeds.begin(), speeds.end());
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
