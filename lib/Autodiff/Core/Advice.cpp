//===- Advice.cpp - How to get past an op that has no rule ----------------===//

#include "Autodiff/Core/Preparation.h"

#include "mlir/Interfaces/CallInterfaces.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace topos;

/// Pass names belong to the project that defines the dialect.
static StringRef adviseOnDialect(StringRef dialect) {
  return llvm::StringSwitch<StringRef>(dialect)
      .Case("tosa", "lower it first, by --tosa-to-linalg-pipeline, "
                    "--tosa-to-arith, --tosa-to-tensor and --tosa-to-scf")
      .Cases({"stablehlo", "chlo", "mhlo"},
             "lower it first, by StableHLO's --stablehlo-legalize-to-linalg "
             "or by iree-compile --compile-to=input")
      .Cases({"torch", "torch_c"},
             "lower it first, by torch-mlir's "
             "--torch-backend-to-linalg-on-tensors-backend-pipeline")
      .Case("tm_tensor", "lower it first, by torch-mlir's "
                         "--tm-tensor-bufferize and --tm-tensor-to-loops")
      .Case("sparse_tensor", "differentiate the function on dense tensors")
      .Case("quant", "lower it first, by --lower-quant-ops")
      .Case("arith", "lower it first, by --arith-expand")
      .Cases({"llvm", "spirv", "emitc", "omp", "acc", "async", "gpu"},
             "differentiate before the pass that lowers to this dialect")
      .Default("");
}

std::string topos::adviseOnMissingRule(Operation *op) {
  if (isa<UnrealizedConversionCastOp>(op))
    return "finish the conversion that left it, and run "
           "--reconcile-unrealized-casts";
  if (isa<CallOpInterface>(op))
    return "its callee cannot be inlined, and only a 'func.call' can use a "
           "'topos.custom_vjp' rule";
  std::string advice =
      adviseOnDialect(op->getName().getDialectNamespace()).str();
  if (advice.empty())
    advice = op->isRegistered()
                 ? "lower it to linalg, arith and scf first, or implement "
                   "topos::DifferentiableOpInterface for it"
                 : "have the compiler that defines it lower it to linalg, "
                   "arith and scf first";
  return advice + ", or move it into a function with a 'topos.custom_vjp' rule";
}
