//===- Dialect.td - The topos dialect and its type ---------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_DIALECT_TD
#define TOPOS_DIALECT_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/DialectBase.td"

def Topos_Dialect : Dialect {
  let name = "topos";
  let cppNamespace = "::topos";
  let summary = "A small set of tensor ops that is closed under differentiation";
  let description = [{
    Values are builtin tensors of rank 0 to 16, without an encoding. Nothing
    broadcasts or converts implicitly. Source may hold `?` extents and unranked
    tensors, which `--topos-infer-shapes` refines. Ranks must then be known.

    An extent that stays `?` is known only at run time. It may be 0, unlike a
    static one, and a sum of no terms is +0. Where an op is given an extent, a
    length or a start, that may be an `index` value, as in `shape [%n, 3]`. The
    size, step and dilation of windows are always numbers. What an op asks of
    extents that its types do not show is checked when it runs.

    The floating types are f16, bf16, f32 and f64. A 16-bit float widens to f32,
    is computed in f32, and is rounded to nearest even once per op. Integer
    arithmetic wraps. A signless integer counts as signed, and an i1 as 0 or 1.

    An op whose operands and result share a type prints it once. It also accepts
    `: (A, B) -> R`, and prints that while the types differ.

    The dialect defines these attributes for the ops of other dialects:

    | Attribute | On | Meaning |
    |---|---|---|
    | `topos.parameter = "name"` | a function argument | a value of the model, bound by its name |
    | `topos.frozen` | a parameter | it is not trained, so it is not differentiated by default |
    | `topos.state = "name"` | a function argument | an optimizer's value, which an exported library loads by its name |
    | `topos.extents = ["b", ""]` | a function argument | a name for each axis, or none; those of an entry that have one name must be equal |
    | `topos.in_place = N` | a function result | it is written over argument N |
    | `topos.unreached` | a function result | a gradient of zeros, which nothing reached |
    | `topos.trip_cycles = N` | an `scf.forall` | its trips write disjoint parts and take about N cycles each, so threads may share them. An inner loop of a dynamic length counts as 256 steps |
    | `topos.checkpoint` | a call or a loop | recompute it in the backward sweep; a loop may give the value `"log"` |
    | `topos.custom_vjp = @rule` | a function | `@rule(arguments, results, seeds)` returns a cotangent per floating argument |
    | `topos.detached` | any op | no gradient flows through it |
    | `topos.first_wins` | an `arith.maximumf` | it has the gradient of `topos.maximum` |
  }];

  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::tensor::TensorDialect"
  ];
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let useDefaultTypePrinterParser = 1;

  let extraClassDeclaration = [{
  private:
    void registerOps();
  }];
}

def Topos_SelectionType : TypeDef<Topos_Dialect, "Selection"> {
  let mnemonic = "selection";
  let summary = "selection";
  let description = [{
    A one-hot matrix of `count` rows and `vocab` columns, stored as one index per
    row. Every index lies in [0, `vocab`). Either extent may be `?`.

    ```mlir
    !topos.selection<4x5>
    ```
  }];
  let parameters = (ins "int64_t":$count, "int64_t":$vocab);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

#endif // TOPOS_DIALECT_DIALECT_TD
