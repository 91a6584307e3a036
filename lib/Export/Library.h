//===- Library.h - Programs, runtime and C entry points in one --*- C++ -*-===//

#ifndef TOPOS_LIB_EXPORT_LIBRARY_H
#define TOPOS_LIB_EXPORT_LIBRARY_H

#include "Codegen/Target.h"
#include "Export/Interface.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Triple.h"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace topos {

/// Gathers an exported library as one LLVM module.
class LibraryBuilder {
public:
  LibraryBuilder(const Target &target, llvm::LLVMContext &context);

  /// Comes first. Fails if there is no runtime for the target.
  llvm::Error addRuntime();

  /// Adds a module from `lowerToLLVMIR`, and the symbols of its interface.
  llvm::Error addFunction(std::unique_ptr<llvm::Module> code,
                          const CInterface &interface);

  /// Returns an object that defines those symbols and hides the rest.
  /// `renamingAdvice` ends the error for a symbol that is taken.
  llvm::Expected<std::string> finish(llvm::StringRef renamingAdvice);

private:
  struct Symbol {
    std::string name;
    llvm::GlobalValue *value;
    llvm::GlobalValue::LinkageTypes linkage;
  };

  llvm::GlobalVariable *addConstant(llvm::Constant *value);
  llvm::Constant *addString(llvm::StringRef text);
  llvm::Constant *addArray(llvm::ArrayRef<llvm::Constant *> elements);
  llvm::Constant *addFeatures();
  llvm::Constant *addBufferTable(const CInterface &interface);
  llvm::Constant *addBufferUses(const CInterface &interface);
  /// Returns the address of the elements, or null for a null tensor.
  llvm::Constant *addTensor(const Tensor &tensor);
  llvm::Constant *addWeights(const CInterface &interface);
  /// Returns the `ToposExport`.
  llvm::Constant *addExport(const CInterface &interface,
                            llvm::Constant *program, llvm::Constant *table);
  void addEntryPoints(const CInterface &interface, llvm::Constant *program);
  /// Starts a function, and leaves the builder at its body.
  llvm::Function *beginFunction(llvm::Type *result,
                                llvm::ArrayRef<llvm::Type *> parameters);
  /// Returns an array on the stack with `count` arguments of the function.
  llvm::Value *gatherArguments(size_t first, size_t count, llvm::Type *type);
  void returnCall(llvm::StringRef callee,
                  llvm::ArrayRef<llvm::Value *> arguments);

  const Target &target;
  std::unique_ptr<llvm::TargetMachine> machine;
  llvm::Module module;
  llvm::IRBuilder<> builder;
  llvm::StringRef runtimeBitcode;
  llvm::Constant *features = nullptr;
  /// By their bytes, which LLVM keeps unique, so equal tensors are stored once.
  llvm::DenseMap<llvm::Constant *, llvm::GlobalVariable *> tensors;
  /// Named only at the end, when every name that is imported is known.
  std::vector<Symbol> symbols;
};

/// Links an object from `finish`, and returns the bytes of the library.
llvm::Expected<std::string> makeSharedLibrary(llvm::StringRef object,
                                              const llvm::Triple &triple);

/// The text of topos/Runtime/Context.h.
std::string_view getContextHeader();

/// The runtime as LLVM bitcode for Linux. Empty if the build had no clang.
std::string_view getRuntimeForX86();
std::string_view getRuntimeForAArch64();

} // namespace topos

#endif // TOPOS_LIB_EXPORT_LIBRARY_H
