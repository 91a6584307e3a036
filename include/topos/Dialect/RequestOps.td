//===- RequestOps.td - Requests for transforms -------------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_REQUESTOPS_TD
#define TOPOS_DIALECT_REQUESTOPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "topos/Dialect/OpBase.td"

// `wrt` lists distinct positions among the callee's floating arguments. The
// arguments may have more static shapes than the callee's signature.
class Topos_RequestOp<string mnemonic, list<Trait> traits = []>
    : Op<Topos_Dialect, mnemonic,
         traits # [Topos_Request,
                   DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let results = (outs Variadic<AnyType>);
}

def Topos_GradOp : Topos_RequestOp<"grad"> {
  let summary = "Requests a gradient";
  let description = [{
    Calls `callee`, and returns its results and then the gradient of its first
    result with respect to each argument that `wrt` lists. That result must hold
    one float. `--topos-autodiff` expands the request.

    ```mlir
    %y, %dx = topos.grad @f(%x) wrt [0]
        : (tensor<3xf32>) -> (tensor<f32>, tensor<3xf32>)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$arguments,
                       DenseI64ArrayAttr:$wrt);
  let assemblyFormat = [{
    $callee `(` $arguments `)` `wrt` $wrt attr-dict `:`
    functional-type(operands, results)
  }];
}

def Topos_VjpOp : Topos_RequestOp<"vjp", [AttrSizedOperandSegments]> {
  let summary = "Requests a vector-Jacobian product";
  let description = [{
    Calls `callee`, and returns its results and then the cotangent of each
    argument that `wrt` lists, given one seed per floating result.
    `--topos-autodiff` expands the request.

    ```mlir
    %y, %dx = topos.vjp @f(%x) wrt [0] seeds(%dy)
        : (tensor<3xf32>, tensor<f32>) -> (tensor<f32>, tensor<3xf32>)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$arguments,
                       DenseI64ArrayAttr:$wrt, Variadic<AnyType>:$seeds);
  let assemblyFormat = [{
    $callee `(` $arguments `)` `wrt` $wrt `seeds` `(` $seeds `)` attr-dict `:`
    functional-type(operands, results)
  }];
}

def Topos_JvpOp : Topos_RequestOp<"jvp", [AttrSizedOperandSegments]> {
  let summary = "Requests a Jacobian-vector product";
  let description = [{
    Calls `callee`, and returns its results and then the tangent of each
    floating result, given one tangent per argument that `wrt` lists.
    `--topos-autodiff` expands the request.

    ```mlir
    %y, %dy = topos.jvp @f(%x) wrt [0] tangents(%dx)
        : (tensor<3xf32>, tensor<3xf32>) -> (tensor<f32>, tensor<f32>)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$arguments,
                       DenseI64ArrayAttr:$wrt, Variadic<AnyType>:$tangents);
  let assemblyFormat = [{
    $callee `(` $arguments `)` `wrt` $wrt `tangents` `(` $tangents `)` attr-dict `:`
    functional-type(operands, results)
  }];
}

def Topos_VmapOp : Topos_RequestOp<"vmap"> {
  let summary = "Requests a function for a whole batch";
  let description = [{
    Gives what `callee` gives for each entry of a batch. The arguments that `over`
    lists have a further first axis, of one extent, and so has every result. For a
    scalar that makes a tensor. `--topos-autodiff` expands the request, into ops
    that work on all entries at once.

    ```mlir
    %y = topos.vmap @f(%xs) over [0] : (tensor<8x3xf32>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$arguments,
                       DenseI64ArrayAttr:$over);
  let assemblyFormat = [{
    $callee `(` $arguments `)` `over` $over attr-dict `:`
    functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The extent of the batch, which may be dynamic.
    int64_t getBatchSize();
    /// The type of a batch of `size` values of `type`, which is a tensor or a
    /// scalar. Null for any other.
    static ::mlir::Type getBatchType(::mlir::Type type, int64_t size);
    /// The types of one call's arguments, for a callee that takes `declared`.
    ::llvm::SmallVector<::mlir::Type> getEntryTypes(::mlir::TypeRange declared);
  }];
}

#endif // TOPOS_DIALECT_REQUESTOPS_TD
