//===- KernelOps.td - The code generator's own dialect -----*- tablegen -*-===//

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "topos_kernel";
  let cppNamespace = "::topos::kernel";
  let summary = "Loop nests and kernels, between linalg and affine";
  let description = [{
    Private to the code generator: its syntax may change in any release.

    A nest addresses a tensor by row-major position, as a linear function of its
    loops. Shapes then stop mattering, so that every view, a reshape included,
    is only another set of strides.
  }];
  let useDefaultAttributePrinterParser = 1;
}

include "Schedules.td"

def Kernel_SizesAttr
    : Attr<CPred<"::llvm::isa<::topos::kernel::SizesAttr>($_self)">, "sizes"> {
  let storageType = "::topos::kernel::SizesAttr";
  let returnType = storageType;
  let convertFromStorage = "$_self";
}

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, traits>;

def Kernel_AccessOpInterface : OpInterface<"AccessOpInterface"> {
  let cppNamespace = "::topos::kernel";
  let description = "An op that holds a linear function of its nest's loops.";
  let methods = [
    InterfaceMethod<"The strides, and then the start.",
                    "::topos::kernel::SizesAttr", "getCoefficients">,
    InterfaceMethod<"", "void", "setCoefficientsAttr",
                    (ins "::topos::kernel::SizesAttr":$coefficients)>,
  ];
  let extraSharedClassDeclaration = [{
    ::topos::kernel::Access getAccess() {
      return ::topos::kernel::readAccess($_op->getParentOp(),
                                         $_op.getCoefficients());
    }
    void setAccess(const ::topos::kernel::Access &access) {
      $_op.setCoefficientsAttr(
          ::topos::kernel::writeAccess($_op->getParentOp(), access));
    }
    ::topos::kernel::Sizes getStrides() { return getAccess().strides; }
  }];
  let verify = [{ return ::topos::kernel::verifyAccess($_op); }];
}

def Kernel_MemoryOpInterface
    : OpInterface<"MemoryOpInterface", [Kernel_AccessOpInterface]> {
  let cppNamespace = "::topos::kernel";
  let description = "A load or a store, at its access plus an optional offset.";
  let methods = [
    InterfaceMethod<"", "::mlir::Value", "getTensor">,
    InterfaceMethod<"", "::mlir::Value", "getOffset">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getOffsetMutable">,
    InterfaceMethod<"", "bool", "getPrefetched">,
    InterfaceMethod<"", "void", "setPrefetched", (ins "bool":$value)>,
    InterfaceMethod<"", "bool", "getTransposed">,
    InterfaceMethod<"", "void", "setTransposed", (ins "bool":$value)>,
  ];
}

class Kernel_AccessOp<string mnemonic, list<Trait> traits = []>
    : Kernel_Op<mnemonic,
                traits # [HasParent<"NestOp">, Kernel_AccessOpInterface]> {
  dag access = (ins Kernel_SizesAttr:$coefficients);
  dag marks = (ins UnitAttr:$prefetched, UnitAttr:$transposed);
  string position = "custom<Access>($coefficients) (`at` $offset^)? "
                    "(`prefetched` $prefetched^)? (`transposed` $transposed^)?";
}

class ElementOf<string tensor, string element>
    : TypesMatchWith<element # " is an element of " # tensor, tensor, element,
        "::llvm::cast<::mlir::ShapedType>($_self).getElementType()">;

//===----------------------------------------------------------------------===//
// Nests
//===----------------------------------------------------------------------===//

def Kernel_NestOp : Kernel_Op<"nest", [Pure, NoRegionArguments, SingleBlock]> {
  let summary = "Runs scalar code at every point of a loop space";
  let description = [{
    The last `ordered` loops run in lexicographic order. The others are
    parallel: their iterations touch different elements of every result. The
    body yields one `topos_kernel.store` per result.

    ```mlir
    %sums = topos_kernel.nest [4, 8] ordered 1 {
      %x = topos_kernel.load %rows[8, 1] : tensor<4x8xf32>
      %total = topos_kernel.carry %zero : f32
      %next = arith.addf %total, %x : f32
      %sum = topos_kernel.reduce %total, %next : f32
      %stored = topos_kernel.store %sum, %empty[1, 0] : tensor<4xf32>
      topos_kernel.yield %stored : tensor<4xf32>
    } : tensor<4xf32>
    ```

    Extents, strides and starts may hold the nest's `symbols`, as in
    `nest [s0, 4 * s1](%m, %n)`. None is negative, and an extent may be 0.

    Its schedule says how it is to run: a `tile`, its `tasks`, the `chunks` of
    its ordered loops, and for a contraction its `products`. A scatter's tasks
    are the `owners` of its rows. An `unguarded` sum first runs without its
    guards.
  }];
  let arguments = (ins Kernel_SizesAttr:$space,
                       Variadic<Index>:$symbols,
                       DefaultValuedAttr<I64Attr, "0">:$ordered,
                       OptionalAttr<Kernel_TileAttr>:$tile,
                       OptionalAttr<Kernel_GridAttr>:$tasks,
                       OptionalAttr<Kernel_GridAttr>:$chunks,
                       OptionalAttr<Kernel_ProductsAttr>:$products,
                       OptionalAttr<I64Attr>:$owners,
                       UnitAttr:$unguarded);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    custom<Sizes>($space) (`` `(` $symbols^ `)`)? (`ordered` $ordered^)?
    (`tile` `` $tile^)? (`tasks` `` $tasks^)? (`chunks` `` $chunks^)?
    (`products` `` $products^)? (`owners` $owners^)? (`unguarded` $unguarded^)?
    $region attr-dict `:` type($results)
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    Sizes getExtents() { return getSpace().decode(getSymbols()); }
    void setExtents(::llvm::ArrayRef<Size> extents) {
      setSpaceAttr(encode(extents));
    }
    /// Adds the symbols of `sizes` that the nest lacks.
    SizesAttr encode(::llvm::ArrayRef<Size> sizes);
    unsigned getNumLoops() { return getSpace().getConstants().size(); }
    unsigned getNumParallel() { return getNumLoops() - getOrdered(); }
    bool isScheduled() { return getTasks().has_value(); }
    /// The store that gives result `index`.
    StoreOp getStore(unsigned index);
    ::llvm::SmallVector<StoreOp, 4> getStores();
  }];
}

def Kernel_IndexOp : Kernel_AccessOp<"index", [Pure]> {
  let summary = "A linear function of the loops";
  let arguments = access;
  let results = (outs Index:$result);
  let assemblyFormat = "custom<Access>($coefficients) attr-dict";
}

def Kernel_LoadOp : Kernel_AccessOp<"load", [
    Pure, Kernel_MemoryOpInterface, ElementOf<"tensor", "result">]> {
  let summary = "Reads the element at `strides · loops + start + offset`";
  let arguments = !con((ins AnyRankedTensor:$tensor, Optional<Index>:$offset),
                       access, marks);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$tensor `` " # position # " attr-dict `:` type($tensor)";
}

def Kernel_ReloadOp : Kernel_Op<"reload", [Pure, HasParent<"NestOp">]> {
  let summary = "The element that the store of result `index` is to replace";
  let description = "It includes what earlier iterations have stored.";
  let arguments = (ins I64Attr:$index);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$index attr-dict `:` type($result)";
}

def Kernel_StoreOp : Kernel_AccessOp<"store", [
    Kernel_MemoryOpInterface, ElementOf<"tensor", "value">,
    AllTypesMatch<["tensor", "result"]>]> {
  let summary = "Replaces an element of the destination `tensor`";
  let description = [{
    A store of what depends on a reduce runs once, after the ordered loops.
    Elements that no iteration stores keep the destination's values. It declares
    no purity, so that two results never share one store.
  }];
  let arguments = !con((ins AnyType:$value, AnyRankedTensor:$tensor,
                            Optional<Index>:$offset),
                       access, marks);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat =
      "$value `,` $tensor `` " # position # " attr-dict `:` type($tensor)";
}

def Kernel_RangeOp : Kernel_AccessOp<"range"> {
  let summary = "Leaves out the steps of a loop that lie outside [`from`, `to`)";
  let description = [{
    The loop is the one with a stride, which is 1. The bounds come from outside
    the nest, which has at most one range, and its tile along other loops.
  }];
  let arguments = !con((ins Index:$from, Index:$to), access);
  let assemblyFormat =
      "custom<Access>($coefficients) `from` $from `to` $to attr-dict";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    unsigned getLoop() { return ::llvm::countr_zero(getAccess().getLoops()); }
  }];
}

def Kernel_CarryOp : Kernel_Op<"carry", [
    HasParent<"NestOp">, AllTypesMatch<["init", "result"]>]> {
  let summary = "An accumulator of the ordered loops";
  let description = [{
    It is `init` in the first iteration, and afterwards the `next` value of its
    reduce. It declares no purity, so that two are never merged.
  }];
  let arguments = (ins AnyType:$init);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$init attr-dict `:` type($result)";
}

def Kernel_ReduceOp : Kernel_Op<"reduce", [
    HasParent<"NestOp">, AllTypesMatch<["carry", "next", "result"]>]> {
  let summary = "An accumulator's value after the ordered loops";
  let arguments = (ins AnyType:$carry, AnyType:$next);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$carry `,` $next attr-dict `:` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Value getInit();
  }];
}

def Kernel_DotOp : Kernel_Op<"dot", [
    Pure, Commutative, AllTypesMatch<["lhs", "rhs"]>,
    TypesMatchWith<"result has an f32 for each word", "lhs", "result",
                   "::topos::kernel::getDotType($_self)">]> {
  let summary = "The sum of two products of bf16, in f32";
  let description = [{
    Each operand is a word whose halves are two bf16, or a vector of such words.
    The low halves are multiplied, and so are the high ones. Subnormal operands
    and results may count as 0.
  }];
  let arguments = (ins AnyTypeOf<[I32, FixedVectorOfRankAndType<[1], [I32]>]>:$lhs,
                       AnyType:$rhs);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs)";
}

class Square<Type element>
    : ConfinedType<FixedVectorOfRankAndType<[1], [element]>,
                   [IsFixedVectorOfLengthPred<[4]>], "of 4 lanes",
                   "::mlir::VectorType">,
      BuildableType<"::mlir::VectorType::get(4, " # element.builderCall # ")">;

def Kernel_SquareDotOp : Kernel_Op<"square_dot", [Pure]> {
  let summary = "Adds two dots to each sum of a square of four";
  let description = [{
    Each operand is a row-major 2×2 matrix. To `sums[i, j]` the op adds the `dot`
    of `lhs[i, 0]` and `rhs[j, 0]`, and then that of `lhs[i, 1]` and `rhs[j, 1]`.
  }];
  let arguments = (ins Square<F32>:$sums, Square<I32>:$lhs, Square<I32>:$rhs);
  let results = (outs Square<F32>:$result);
  let assemblyFormat = "operands attr-dict";
}

def Kernel_YieldOp : Kernel_Op<"yield", [
    Pure, Terminator, ParentOneOf<["NestOp", "LaunchOp"]>]> {
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

def Kernel_LaunchOp : Kernel_Op<"launch", [
    AttrSizedOperandSegments, DestinationStyleOpInterface, IsolatedFromAbove,
    SingleBlock, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Nests that become one function and one fork of the threads";
  let description = [{
    The body runs once per block, in any order, and each block writes its own
    part of `outputs`. Its arguments are the block's number, then the operands.
    A `tensor.empty` in it is per-thread scratch. Its sizes may depend on the
    arguments, but no block may need more than the first.

    A `scaled` launch has `blocks` for each unit of its first input, an index.
    There may be too few for the threads, so its steps have tasks of their own.

    Bufferization turns the operands into memrefs, and leaves the body alone.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, Variadic<AnyShaped>:$outputs,
                       DefaultValuedAttr<I64Attr, "1">:$blocks,
                       UnitAttr:$scaled);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    (`scaled` $scaled^)? (`blocks` $blocks^)? (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $outputs `:` type($outputs) `)` $region attr-dict
    (`->` type($results)^)?
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
    ::mlir::BlockArgument getArgument(::mlir::OpOperand &operand) {
      return getBody()->getArgument(operand.getOperandNumber() + 1);
    }
    bool hasBlocks() { return getScaled() || getBlocks() > 1; }
    /// The argument that stands for `value`, which becomes an input if need be.
    ::mlir::Value capture(::mlir::Value value);
    /// Whether `output` may be the same buffer as `input`, because no element
    /// is read after it was written.
    bool mayOverwrite(::mlir::OpOperand &input, ::mlir::OpOperand &output);
  }];
}

def Kernel_CallOp : Kernel_Op<"call", [
    AttrSizedOperandSegments, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs each task of an emitted kernel, on any threads";
  let description = [{
    The callee takes the task's number, its thread's scratch, and then the
    operands, with each buffer flattened. A `factor` multiplies the number of
    `tasks`, and may be 0. `scratch` is the bytes that each task needs, if the
    callee's own number is not all, or -1 if they overflow. `width` is how many
    threads the steps of one task could keep busy.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, I64Attr:$tasks,
                       Optional<Index>:$factor, Optional<Index>:$scratch,
                       Optional<Index>:$width,
                       Arg<Variadic<AnyType>, "", [MemRead, MemWrite]>:$inputs,
                       StrAttr:$description, I64Attr:$flops);
  let assemblyFormat = [{
    $callee `tasks` $tasks (`*` $factor^)? (`scratch` $scratch^)?
    (`width` $width^)? `(` $inputs `)` attr-dict `:` type($inputs)
  }];
}

def Kernel_ReserveOp : Kernel_Op<"reserve", [MemoryEffects<[MemWrite]>]> {
  let summary = "The part of the workspace whose size is known only at run time";
  let description = [{
    It runs at most once in a call, and its memory lasts as long as the call. The
    call fails if `bytes` is negative or cannot be had.
  }];
  let arguments = (ins Index:$bytes);
  let results = (outs MemRefRankOf<[I8], [1]>:$result);
  let assemblyFormat = "$bytes attr-dict `:` type($result)";
}
