//===- Loader.cpp - Fuzzes an exported library's reader of checkpoints ----===//

#include "Fuzzer.h"
#include "Runtime/Support.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/ScopeExit.h"

#include <array>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

using namespace llvm;

void topos::fuzz(StringRef input) {
  int file = memfd_create("checkpoint", 0);
  scope_exit closer([&] { close(file); });
  require(write(file, input.data(), input.size()) == ssize_t(input.size()),
          "the input can be written");
  std::string path = "/proc/self/fd/" + std::to_string(file);

  using Elements = std::array<uint8_t, 3>;
  const Elements junk = {1, 2, 3};
  Elements elements = junk;
  const int64_t extent = elements.size();
  const topos_buffer_info info = {"model.w", "ui8",    &extent, elements.size(),
                                  1,         TOPOS_IN, 1};
  const std::array<ToposWeight, 2> weights = {{{"model.w", 7, 6, "U8", 0}, {}}};
  ToposExport function = {};
  function.table = &info;
  function.weights = weights.data();

  std::array<char, 64> message = {};
  topos_context context = {};
  context.message = message.data();
  context.message_size = message.size();
  void *buffer = elements.data();
  if (toposLoadExport(&function, &buffer, path.c_str(), &context) != TOPOS_OK) {
    require(elements == junk, "an error leaves the buffers unchanged");
    return;
  }

  // The tools' reader is stricter about the parts that are not needed.
  std::optional<Safetensors> other =
      expectedToOptional(Safetensors::open(path));
  if (!other)
    return;
  StringRef name = is_contained(other->getNames(), "model.w") ? "model.w" : "w";
  requireSame(reread(other->read(name)),
              Tensor::borrow({ElementType::U8, extent}, buffer));
}
