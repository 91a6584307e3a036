//===- Reports.cpp - What --check, --bench and --profile print ------------===//

#include "Reports.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Format.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

using namespace llvm;
using namespace topos;

static char *getAddress(const Tensor &tensor, int64_t position) {
  return static_cast<char *>(tensor.getData()) +
         position * getByteWidth(tensor.getElementType());
}

static std::string printElement(const Tensor &tensor, int64_t position) {
  std::string text;
  raw_string_ostream stream(text);
  stream << Tensor::borrow({tensor.getElementType(), {}},
                           getAddress(tensor, position));
  return StringRef(text).split('=').second.str();
}

bool topos::reportDifference(ArrayRef<Tensor> compiled,
                             ArrayRef<Tensor> interpreted) {
  double largest = 0;
  std::string place;
  auto note = [&](double difference, size_t result, auto describe) {
    if (!place.empty() && difference <= largest)
      return;
    largest = difference;
    place = (" (result " + Twine(result) + describe() + ")").str();
  };

  for (size_t result = 0; result < compiled.size(); ++result) {
    const Tensor &ours = compiled[result];
    const Tensor &reference = interpreted[result];
    if (ours.getSpec() != reference.getSpec()) {
      note(INFINITY, result, [&] {
        return ": jit " + ours.getSpec().str() + ", interpreter " +
               reference.getSpec().str();
      });
      continue;
    }
    size_t width = getByteWidth(ours.getElementType());
    for (int64_t i = 0; i < ours.getNumElements(); ++i) {
      if (!std::memcmp(getAddress(ours, i), getAddress(reference, i), width))
        continue;
      double a = ours.getAsDouble(i);
      double b = reference.getAsDouble(i);
      if (std::isnan(a) && std::isnan(b))
        continue;
      note(std::isnan(a - b) ? INFINITY : std::abs(a - b), result, [&] {
        return ", element " + std::to_string(i) + ": jit " +
               printElement(ours, i) + ", interpreter " +
               printElement(reference, i);
      });
    }
  }
  outs() << "largest_difference: " << format("%g", largest) << place << '\n';
  return place.empty();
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
           << kernel.location << '\n';
  outs() << format("%10.4f  total\n", 1e3 * ratio(total, calls));
}
