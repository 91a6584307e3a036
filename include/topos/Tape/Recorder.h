//===- Recorder.h - Builds a function one op at a time ----------*- C++ -*-===//
//
// What `Tape` and the Python package both record through.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_TAPE_RECORDER_H
#define TOPOS_TAPE_RECORDER_H

#include "topos/Autodiff/Differentiator.h"
#include "topos/Tensor/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <memory>

namespace topos {

/// A copy of `tensor` as the value of a `topos.leaf`.
mlir::ElementsAttr toElementsAttr(const Tensor &tensor,
                                  mlir::MLIRContext *context);

/// Appends ops to one function. What returns an error has
/// appended nothing. Operands must be values of that function, and callees must
/// be finished functions of the same module.
class Recorder {
public:
  /// Starts the public function of a new module. Without a `context`, which
  /// must outlive the recorder, it makes one.
  explicit Recorder(llvm::StringRef name, mlir::MLIRContext *context = nullptr);

  /// Starts a private function of the same module, for this one to call.
  Recorder nest(llvm::StringRef name) const;

  mlir::MLIRContext *getContext() const;
  /// Holds the finished functions.
  mlir::ModuleOp getModule() const;
  mlir::func::FuncOp getFunction() const { return *function; }
  mlir::Block &getBlock() const { return getFunction().front(); }
  mlir::OpBuilder getBuilder() const;

  llvm::Expected<mlir::Value> addArgument(const TensorSpec &spec,
                                          mlir::Location location);

  /// Records a copy of `tensor` as a `topos.leaf`.
  llvm::Expected<mlir::Value> recordLeaf(const Tensor &tensor,
                                         mlir::Location location);

  /// Whether `record` takes such an op: a topos op other than a request, or an
  /// elementwise op of `arith` or `math` whose operands decide its one result.
  static bool isPlain(mlir::OperationName name);

  /// Records a plain op, such as "topos.add" or "math.floor", or the plain ops
  /// that "numpy.floor_divide" or "numpy.remainder" stands for. Returns its
  /// first result. "arith.bitcast" takes the attribute `element_type`. Each
  /// dynamic entry of an attribute takes an index, after the other operands.
  llvm::Expected<mlir::Value>
  record(llvm::StringRef name, mlir::ValueRange operands,
         llvm::ArrayRef<mlir::NamedAttribute> attributes,
         mlir::Location location);

  /// Gives `value`, and fails at run time with `message` unless `condition`, an
  /// i1 tensor of rank 0, holds.
  llvm::Expected<mlir::Value> recordCheck(mlir::Value value,
                                          mlir::Value condition,
                                          llvm::StringRef message,
                                          mlir::Location location);

  // Dynamic extents are values of type `index`, which `record` computes with.

  mlir::Value addIndexArgument(mlir::Location location);
  mlir::Value recordIndex(int64_t number, mlir::Location location);
  llvm::Expected<mlir::Value> recordExtent(mlir::Value value, int64_t axis,
                                           mlir::Location location);
  /// `index` as an i64 tensor of rank 0.
  llvm::Expected<mlir::Value> recordTensorOf(mlir::Value index,
                                             mlir::Location location);
  /// Fails at run time with `message` if the index `lhs` is above `rhs`.
  llvm::Error recordAtMost(mlir::Value lhs, mlir::Value rhs,
                           llvm::StringRef message, mlir::Location location);
  /// Records a `topos.expect`. The result's type has just that `shape`.
  llvm::Expected<mlir::Value> recordExpect(mlir::Value value,
                                           llvm::ArrayRef<int64_t> shape,
                                           mlir::ValueRange sizes,
                                           mlir::Location location);

  llvm::Expected<mlir::Operation *> recordCall(mlir::func::FuncOp callee,
                                               mlir::ValueRange arguments,
                                               mlir::Location location);

  /// Records `topos.grad`, `topos.vjp` or `topos.jvp`. `directions` are the
  /// seeds or the tangents.
  llvm::Expected<mlir::Operation *>
  recordRequest(DerivativeMode mode, mlir::func::FuncOp callee,
                mlir::ValueRange arguments, llvm::ArrayRef<int64_t> wrt,
                mlir::ValueRange directions, mlir::Location location);

  /// Records `topos.vmap`. The arguments that `over` lists are batches.
  llvm::Expected<mlir::Operation *> recordVmap(mlir::func::FuncOp callee,
                                               mlir::ValueRange arguments,
                                               llvm::ArrayRef<int64_t> over,
                                               mlir::Location location);

  /// A function, with its last arguments or all of them.
  struct Closure {
    mlir::func::FuncOp function;
    mlir::ValueRange arguments;
  };

  /// Records an `scf.if` that calls one of two functions, by an i1 tensor of
  /// rank 0.
  llvm::Expected<mlir::Operation *> recordBranch(mlir::Value condition,
                                                 Closure onTrue,
                                                 Closure onFalse,
                                                 mlir::Location location);

  /// Records an `scf.while`. Both functions take the carries first. `test`
  /// returns a condition, and `body` the next carries.
  llvm::Expected<mlir::Operation *> recordWhile(mlir::ValueRange carries,
                                                Closure test, Closure body,
                                                mlir::Location location);

  struct Scan {
    /// Takes the carries, one row of each sequence and the invariants. Returns
    /// the next carries, then one row of each output.
    mlir::func::FuncOp body;
    mlir::ValueRange carries;
    /// Each has `length` rows.
    mlir::ValueRange sequences;
    mlir::ValueRange invariants;
    int64_t length = 0;
    /// Whether to go from the last row to the first.
    bool reverse = false;
    /// An index for each dynamic extent: of `length`, then of the row of each
    /// sequence, and then of the row of each output.
    mlir::ValueRange sizes = {};
  };

  /// Records an `scf.for` that gives the last carries, then the outputs.
  llvm::Expected<mlir::Operation *> recordScan(const Scan &scan,
                                               mlir::Location location);

  /// Adds to the module a copy of `entry`, which lives in the same context,
  /// specialized on `argumentSpecs`. Returns the copy, to be called.
  llvm::Expected<mlir::func::FuncOp>
  include(mlir::func::FuncOp entry, llvm::ArrayRef<TensorSpec> argumentSpecs);

  /// Runs `steps`, and erases the ops that they appended if they fail.
  llvm::Error recordAtomically(llvm::function_ref<llvm::Error()> steps);

  /// The functions and globals of the module that `users` need, directly or
  /// not.
  llvm::SetVector<mlir::Operation *>
  findSymbols(llvm::ArrayRef<mlir::Operation *> users) const;

  /// Erases those that the function of no living recorder is or needs.
  void eraseUnusedFunctions();

  /// Returns `results` from the function, and adds it to the module, under a
  /// new name if its own is taken. Nothing may be recorded afterwards.
  mlir::func::FuncOp finish(mlir::ValueRange results);

private:
  struct Program;
  Recorder(std::shared_ptr<Program> program, llvm::StringRef name);

  llvm::Expected<mlir::Value> recordDivision(mlir::ValueRange operands,
                                             bool wantsRemainder,
                                             mlir::Location location);

  std::shared_ptr<Program> program;
  /// Owns the function until the module does.
  mlir::OwningOpRef<mlir::func::FuncOp> unfinished;
  /// The program sees by this whether the recorder lives.
  std::shared_ptr<mlir::func::FuncOp> function;
};

} // namespace topos

#endif // TOPOS_TAPE_RECORDER_H
