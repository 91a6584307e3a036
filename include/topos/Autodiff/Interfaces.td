//===- Interfaces.td - What differentiation asks of IR -----*- tablegen -*-===//

#ifndef TOPOS_AUTODIFF_INTERFACES_TD
#define TOPOS_AUTODIFF_INTERFACES_TD

include "mlir/IR/Interfaces.td"

def DifferentiableOpInterface : OpInterface<"DifferentiableOpInterface"> {
  let cppNamespace = "::topos";
  let description = [{
    The derivative rules of an op. Most ops define `reverse`, `forward` and
    `getReads`, and keep the other defaults. A rule is called only for an op
    that lies on a path from a `wrt` value to an output.
  }];
  let methods = [
    InterfaceMethod<[{
        Sends the cotangents of the results to the active operands. At least one
        result has a cotangent.
      }],
      "::llvm::LogicalResult", "reverse", (ins "::topos::ReverseSweep &":$sweep)>,
    InterfaceMethod<[{
        Sets the tangents of the active results, with ops that follow this one.
      }],
      "::llvm::LogicalResult", "forward", (ins "::topos::ForwardSweep &":$sweep)>,
    InterfaceMethod<[{
        Appends the read set: the operands and results whose contents `reverse`
        needs, given which values are active. Asking for extents is not a read.
      }],
      "void", "getReads",
      (ins "const ::topos::Activity &":$activity,
           "::llvm::SmallVectorImpl<::mlir::Value> &":$reads), "", [{ return; }]>,
    InterfaceMethod<[{
        Says where derivatives flow through the op. By default they flow from
        every operand to every result. An op with regions also connects their
        arguments and yielded values.
      }],
      "void", "describeFlow", (ins "::topos::Flow &":$flow), "",
      [{ flow.connectToResults($_op->getOperands()); }]>,
    InterfaceMethod<[{
        Returns why the rules do not cover this instance of the op, as the end
        of the sentence "cannot differentiate 'op': ...". Empty if they do.
      }],
      "::llvm::StringRef", "getObstacle", (ins), "", [{ return {}; }]>,
    InterfaceMethod<[{
        Whether the op only picks, repeats or rearranges entries, so that doing
        it again is cheaper than saving its result.
      }],
      "bool", "isView", (ins), "", [{ return false; }]>,
    InterfaceMethod<[{
        Whether the op only tests an operand's entries for being zero, NaN or
        equal, as a guard does. A linear custom rule may do that to its seeds.
      }],
      "bool", "ignoresMagnitude", (ins "::mlir::OpOperand &":$use), "",
      [{ return false; }]>,
    InterfaceMethod<[{
        Whether the op is differentiated by way of `decompose`.
      }],
      "bool", "needsDecomposition", (ins "const ::topos::Activity &":$activity),
      "", [{ return false; }]>,
    InterfaceMethod<[{
        Replaces the op by simpler ones that compute the same results.
      }],
      "void", "decompose", (ins "::mlir::RewriterBase &":$rewriter), "", [{ return; }]>,
  ];
}

def DifferentiableTypeInterface : TypeInterface<"DifferentiableTypeInterface"> {
  let cppNamespace = "::topos";
  let description = [{
    Lets the values of a type carry derivatives. Floats, and vectors and ranked
    tensors of floats, do so without it. Tangents have the cotangent type too.
  }];
  let methods = [
    InterfaceMethod<"Returns the type of a derivative of a value of this type.",
      "::mlir::Type", "getCotangentType", (ins), "", [{ return $_type; }]>,
    InterfaceMethod<"Builds the zero cotangent of `primal`, a value of this type.",
      "::mlir::Value", "createZero",
      (ins "::mlir::OpBuilder &":$builder, "::mlir::Location":$loc,
           "::mlir::Value":$primal)>,
    InterfaceMethod<"Builds the sum of two cotangents of a value of this type.",
      "::mlir::Value", "createAdd",
      (ins "::mlir::OpBuilder &":$builder, "::mlir::Location":$loc,
           "::mlir::Value":$lhs, "::mlir::Value":$rhs)>,
  ];
}

#endif // TOPOS_AUTODIFF_INTERFACES_TD
