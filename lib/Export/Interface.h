//===- Interface.h - An exported function as C sees it ----------*- C++ -*-===//

#ifndef TOPOS_LIB_EXPORT_INTERFACE_H
#define TOPOS_LIB_EXPORT_INTERFACE_H

#include "Codegen/Target.h"
#include "topos/Execution/Export.h"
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
  /// What follows `symbol` in the names that the header declares.
  static constexpr std::array<llvm::StringLiteral, 6> kSuffixes = {
      "", "_call", "_init", "_buffers", "_buffer_count", "_workspace_size"};

  struct Buffer {
    /// The name as the user wrote it, and as a C identifier.
    std::string name;
    std::string identifier;
    TensorSpec spec;
    /// TOPOS_IN, TOPOS_OUT or TOPOS_IN_OUT.
    int direction = 0;
    bool isParameter = false;
    /// Its place among the program's arguments and results.
    size_t slot = 0;
    Tensor initialValue;
  };

  /// Fails unless the signature is static and C can use the name.
  static llvm::Expected<CInterface> get(mlir::func::FuncOp function,
                                        const ExportOptions &options);

  bool hasInitialValues() const;

  std::string symbol;
  /// The arguments, then the results that are not written in place.
  std::vector<Buffer> buffers;
  size_t slotCount = 0;
};

/// Fails if writing a header to `path` would destroy a file of the user's.
llvm::Error checkHeaderPath(llvm::StringRef path);

void printHeader(llvm::ArrayRef<CInterface> interfaces, const Target &target,
                 Numerics numerics, llvm::raw_ostream &stream);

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
