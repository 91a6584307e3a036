//===- Reports.cpp - What --check, --bench and --profile print ------------===//

#include "Reports.h"
#include "Interpreter/Difference.h"
#include "Support/Printable.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Format.h"

#include <algorithm>
#include <optional>
#include <vector>

using namespace llvm;
using namespace topos;

bool topos::reportDifference(ArrayRef<Tensor> compiled,
                             ArrayRef<Tensor> interpreted) {
  std::optional<Difference> largest =
      findLargestDifference({"jit", compiled}, {"interpreter", interpreted});
  outs() << "largest_difference: ";
  if (largest)
    outs() << format("%g", largest->size) << " (" << largest->place << ")\n";
  else
    outs() << "0\n";
  return !largest;
}

Expected<double> topos::measureMedian(function_ref<void()> reset,
                                      function_ref<Error()> run) {
  constexpr size_t kFewestRuns = 5;
  constexpr size_t kMostRuns = 100'000;
  constexpr double kMilliseconds = 500;
  std::vector<double> times;
  for (Stopwatch total;
       times.size() < kFewestRuns ||
       (times.size() < kMostRuns && total.getMilliseconds() < kMilliseconds);) {
    reset();
    Stopwatch one;
    if (Error error = run())
      return error;
    times.push_back(one.getMilliseconds());
  }
  sort(times);
  return times[times.size() / 2];
}

void topos::reportProfile(std::vector<KernelProfile> profile, int64_t calls) {
  sort(profile, [](const KernelProfile &a, const KernelProfile &b) {
    return a.seconds > b.seconds;
  });
  double total = 0;
  size_t longest = StringRef("kernel").size();
  for (const KernelProfile &kernel : profile) {
    total += kernel.seconds;
    longest = std::max(longest, kernel.description.size());
  }
  auto ratio = [](double a, double b) { return b > 0 ? a / b : 0; };

  outs() << "        ms   share  GFLOP/s  launches  "
         << left_justify("kernel", longest) << "  location\n";
  for (const KernelProfile &kernel : profile)
    outs() << format("%10.4f %6.1f%% %8.1f %9lld  ",
                     1e3 * ratio(kernel.seconds, calls),
                     1e2 * ratio(kernel.seconds, total),
                     1e-9 * ratio(kernel.flops, kernel.seconds),
                     static_cast<long long>(kernel.launches / calls))
           << left_justify(kernel.description, longest) << "  "
           << toPrintable(kernel.location) << '\n';
  outs() << format("%10.4f  total\n", 1e3 * ratio(total, calls));
}
