//===- Interface.h - An exported function as C sees it ----------*- C++ -*-===//

#ifndef TOPOS_LIB_EXPORT_INTERFACE_H
#define TOPOS_LIB_EXPORT_INTERFACE_H

#include "Codegen/Target.h"
#include "Export/Functions.h"
#include "topos/Tensor/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/raw_ostream.h"

#include <array>
#include <string>
#include <vector>

namespace topos {

struct CInterface {
  /// What follows `symbol` in the names that the function needs.
  static constexpr std::array<llvm::StringLiteral, 6> kSuffixes = {
      "", "_call", "_init", "_buffers", "_buffer_count", "_workspace_size"};
  /// Not among those, since it gives way to a function that has its name.
  static constexpr llvm::StringLiteral kLoadSuffix = "_load";
  /// Needed only by a function that has open axes.
  static constexpr llvm::StringLiteral kShapeSuffix = "_shape";

  /// A number that the caller passes, for one or more axes of the arguments.
  struct Extent {
    /// The name as the user wrote it, and as a C identifier.
    std::string name;
    std::string identifier;
  };

  struct Buffer {
    /// The name as the user wrote it, and as a C identifier.
    std::string name;
    std::string identifier;
    TensorSpec spec;
    /// TOPOS_IN, TOPOS_OUT or TOPOS_IN_OUT.
    int direction = 0;
    bool isParameter = false;
    bool isState = false;
    /// Its place among the program's arguments and results.
    size_t slot = 0;
    Tensor initialValue;

    /// Whether a checkpoint fills it.
    bool isWeight() const { return isParameter || isState; }
  };

  /// `function` is the prepared copy of `source`. Fails unless its weights are
  /// static and C can use its name.
  static llvm::Expected<CInterface> get(mlir::func::FuncOp function,
                                        const ExportedFunction &source,
                                        const ExportOptions &options);

  bool hasInitialValues() const;
  /// The dynamic axes of all buffers.
  size_t countOpenAxes() const;
  bool isStatic() const { return countOpenAxes() == 0; }

  std::string symbol;
  Numerics numerics = Numerics::Fast;
  /// The arguments that are not bound, then the results that are not written in
  /// place.
  std::vector<Buffer> buffers;
  std::vector<Extent> extents;
  /// For each open axis of the arguments, its place in `extents`.
  std::vector<size_t> sources;
  /// What the code generator found for the open axes of the results, as
  /// `kernel::Measure` describes.
  mlir::ArrayAttr formulas;
  /// For each argument and result, what the library itself passes, or null.
  std::vector<Tensor> slots;
  /// Whether there is a `NAME_load`.
  bool canLoad = false;
  /// What a checkpoint may leave out of the weights' names.
  std::string parameterPrefix;
};

/// Fails if writing a header to `path` would destroy a file of the user's.
llvm::Error checkHeaderPath(llvm::StringRef path);

void printHeader(llvm::ArrayRef<CInterface> interfaces, const Target &target,
                 llvm::raw_ostream &stream);

/// Whether an exported header cannot give `identifier` to a parameter. Names
/// that begin with an underscore are never chosen, and so are not covered.
bool isReserved(llvm::StringRef identifier);

/// Whether it cannot give `identifier` to a function.
bool isReservedAtFileScope(llvm::StringRef identifier);

/// Whether this machine's C library defines `symbol`. A model of that name
/// would clash with its declaration, or take its place for the whole program.
bool isInCLibrary(llvm::StringRef symbol);

} // namespace topos

#endif // TOPOS_LIB_EXPORT_INTERFACE_H
