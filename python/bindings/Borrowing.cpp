//===- Borrowing.cpp - Calls on the memory and threads of a framework ----===//

#include "DLPack.h"
#include "Parts.h"
#include "Program.h"
#include "Support/Memory.h"

#include <nanobind/stl/optional.h>

#include <dlfcn.h>
#include <optional>

using namespace topos;
using namespace topos::python;

namespace {
/// The threads of an OpenMP runtime that the process has loaded. They spin for
/// long after their work, so threads of our own would have to fight them. GNU's
/// entry point is one that LLVM's and Intel's runtimes have too.
struct OpenMp {
  /// The runtime that `library` links, if it links one.
  static std::optional<OpenMp> of(nb::handle library) {
    void *handle = dlopen(toPath(library).c_str(), RTLD_LAZY | RTLD_NOLOAD);
    OpenMp found{};
    auto find = [&](auto *&function, const char *name) {
      return (function = reinterpret_cast<std::decay_t<decltype(function)>>(
                  dlsym(handle, name)));
    };
    if (handle && find(found.fork, "GOMP_parallel") &&
        find(found.getThread, "omp_get_thread_num") &&
        find(found.countThreads, "omp_get_num_threads"))
      return found;
    return std::nullopt;
  }

  void (*fork)(void (*body)(void *), void *data, unsigned threads,
               unsigned flags);
  int (*getThread)();
  int (*countThreads)();
};

struct Team {
  static void parallelFor(void *pool, void (*work)(void *, int), void *data,
                          int count) {
    const Team &team = *static_cast<Team *>(pool);
    auto share = [&] {
      // The runtime may grant fewer threads than were asked for.
      int step = team.runtime->countThreads();
      for (int i = team.runtime->getThread(); i < count; i += step)
        work(data, i);
    };
    // A team of another size than the last would end or start threads.
    team.runtime->fork(
        [](void *body) { (*static_cast<decltype(share) *>(body))(); }, &share,
        team.size, /*flags=*/0);
  }

  const OpenMp *runtime;
  int size;
};

/// Runs a function on tensors that another library owns, its results included.
/// A result that is written in place has none. The `count` buffers from `first`
/// on lie side by side in one tensor of bytes.
class Borrower {
public:
  Borrower(const Executable &executable, size_t first, size_t count);

  void call(const nb::list &capsules, int threads, const OpenMp *runtime) const;

  size_t packedBytes = 0;

private:
  /// Where one of the function's buffers lies.
  struct Place {
    size_t tensor;
    size_t offset;
  };

  CompiledFunction function;
  llvm::SmallVector<TensorSpec, 0> specs;
  llvm::SmallVector<Place> places;
};
} // namespace

Borrower::Borrower(const Executable &executable, size_t first, size_t count)
    : function(executable.function) {
  const Signature &signature = function.getSignature();
  llvm::SmallVector<TensorSpec, 0> all;
  for (const Signature::Argument &argument : signature.arguments)
    all.push_back(argument.spec);
  for (const Signature::Result &result : signature.results)
    if (!result.inPlace)
      all.push_back(result.spec);
  for (auto [position, spec] : llvm::enumerate(all)) {
    if (position < first || position - first >= count) {
      places.push_back({specs.size(), 0});
      specs.push_back(spec);
      continue;
    }
    places.push_back({first, packedBytes});
    packedBytes += llvm::alignTo(take(spec.computeByteSize()),
                                 uint64_t{Tensor::kAlignment});
    specs.resize(first + 1);
    specs.back() = {ElementType::U8, static_cast<int64_t>(packedBytes)};
  }
}

void Borrower::call(const nb::list &capsules, int threads,
                    const OpenMp *runtime) const {
  if (capsules.size() != specs.size())
    raise(PyExc_TypeError,
          "expected " + llvm::Twine(specs.size()) + " tensors");
  llvm::SmallVector<DenseTensor, 32> tensors;
  for (auto [position, spec] : llvm::enumerate(specs))
    tensors.emplace_back(capsules[position], spec);

  const Signature &signature = function.getSignature();
  llvm::ArrayRef<Place> rest = places;
  llvm::SmallVector<void *, 64> buffers;
  auto addBuffer = [&](bool isResult) {
    Place place = rest.consume_front();
    const DenseTensor &tensor = tensors[place.tensor];
    buffers.push_back(tensor.getData() + place.offset);
    if (isResult && place.offset == 0)
      preferHugePages(tensor.getData(), tensor.getByteSize());
  };
  while (buffers.size() < signature.arguments.size())
    addBuffer(/*isResult=*/false);
  for (const Signature::Result &result : signature.results) {
    if (result.inPlace)
      buffers.push_back(nullptr);
    else
      addBuffer(/*isResult=*/true);
  }

  CallOptions options;
  options.threads = threads;
  Team team{runtime, threads};
  if (runtime) {
    options.parallelFor = Team::parallelFor;
    options.pool = &team;
  }
  check(withoutGil([&] { return function.invoke(buffers.data(), options); }),
        PyExc_RuntimeError);
}

void python::bindBorrowing(nb::module_ &module) {
  nb::class_<OpenMp>(module, "OpenMp").def_static("of", &OpenMp::of);
  nb::class_<Borrower>(module, "Borrower")
      .def(nb::init<const Executable &, size_t, size_t>())
      .def_ro("packed_bytes", &Borrower::packedBytes)
      .def("__call__", &Borrower::call, nb::arg(), nb::arg(), nb::arg().none());
}
