//===- OpBase.td - What the topos ops share ----------------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_OPBASE_TD
#define TOPOS_DIALECT_OPBASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "topos/Dialect/Dialect.td"

//===----------------------------------------------------------------------===//
// Types and attributes
//===----------------------------------------------------------------------===//

class Topos_TensorOf<list<Type> elements, string names>
    : TensorOf<elements, [], "tensor"> {
  let summary = "tensor of " # names;
}

defvar Topos_Floats = [F16, BF16, F32, F64];

def Topos_FloatTensor : Topos_TensorOf<Topos_Floats, "f16, bf16, f32 or f64">;
def Topos_NumberTensor : Topos_TensorOf<Topos_Floats # [I32, I64],
                                        "f16, bf16, f32, f64, i32 or i64">;
def Topos_IndexTensor : Topos_TensorOf<[I32, I64], "i32 or i64">;
def Topos_BoolTensor : Topos_TensorOf<[I1], "i1">;
def Topos_AnyTensor : Topos_TensorOf<
    Topos_Floats # [I1, AnyIntOfWidths<[8, 16, 32, 64]>, Index],
    "f16, bf16, f32, f64, i1, index or an integer of 8, 16, 32 or 64 bits">;

// An I64Attr whose accessor is signed, so that a rule can refuse a negative one.
def Topos_IntAttr : TypedSignlessIntegerAttrBase<
    I64, "int64_t", "64-bit signless integer attribute"> {
  let convertFromStorage = "$_self.getInt()";
}

// An option that is off unless it is written, as in `{reverse = true}`.
defvar Topos_Flag = DefaultValuedAttr<BoolAttr, "false">;

class Topos_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::topos";
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

// A run-time check is an effect: an op that can fail is not dead when unused.
def Topos_Checked
    : MemoryEffects<[MemWrite<Resource<"::topos::CheckResource">>]>;

// Ops.h says what each of these promises.
let cppNamespace = "::topos::trait" in {
  def Topos_Elementwise : NativeOpTrait<"Elementwise">;
  def Topos_Request : NativeOpTrait<"Request">;
  def Topos_Sized : NativeOpTrait<"Sized">;
  def Topos_View : NativeOpTrait<"View">;
}

// An op whose results have the types that its `inferShape` gives. That
// one rule serves the verifier, the builders and the three shape interfaces.
class Topos_Op<string mnemonic, list<Trait> traits = [Pure]>
    : Op<Topos_Dialect, mnemonic, traits # [
        DeclareOpInterfaceMethods<InferTypeOpInterface, ["refineReturnTypes"]>,
        DeclareOpInterfaceMethods<InferShapedTypeOpInterface,
                                  ["inferReturnTypeComponents"]>,
        DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                  ["reifyResultShapes"]>]> {
  // The value of `inferShape(op, rule)`. A longer rule is defined in C++.
  code shapeRule = "";
  code publicDeclarations = "";

  let hasVerifier = 1;

  let extraClassDeclaration = [{
    static bool isCompatibleReturnTypes(::mlir::TypeRange lhs,
                                        ::mlir::TypeRange rhs) {
      return ::llvm::equal(lhs, rhs, meetTypes);
    }
  }] # publicDeclarations # [{
  private:
    friend class detail::ShapeRule;
    static ::mlir::FailureOr<detail::Shape>
    inferShape(Adaptor op, const detail::ShapeRule &rule);
  }];

  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() {
      return detail::ShapeRule::of(*this).verify((*this)->getResultTypes());
    }

    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *context, std::optional<::mlir::Location> location,
        ::mlir::ValueRange operands, ::mlir::DictionaryAttr attributes,
        ::mlir::OpaqueProperties properties, ::mlir::RegionRange,
        ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      return detail::ShapeRule::of<$cppClass>(context, location, operands,
                                              attributes, properties)
          .inferType(types);
    }

    ::llvm::LogicalResult $cppClass::refineReturnTypes(
        ::mlir::MLIRContext *context, std::optional<::mlir::Location> location,
        ::mlir::ValueRange operands, ::mlir::DictionaryAttr attributes,
        ::mlir::OpaqueProperties properties, ::mlir::RegionRange,
        ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      return detail::ShapeRule::of<$cppClass>(context, location, operands,
                                              attributes, properties)
          .refineType(types);
    }

    ::llvm::LogicalResult $cppClass::inferReturnTypeComponents(
        ::mlir::MLIRContext *context, std::optional<::mlir::Location> location,
        ::mlir::ValueShapeRange operands, ::mlir::DictionaryAttr attributes,
        ::mlir::OpaqueProperties properties, ::mlir::RegionRange,
        ::llvm::SmallVectorImpl<::mlir::ShapedTypeComponents> &shapes) {
      return detail::ShapeRule::of<$cppClass>(
                 context, location, operands.getValues(), attributes, properties)
          .inferComponents(operands, shapes);
    }

    ::llvm::LogicalResult $cppClass::reifyResultShapes(
        ::mlir::OpBuilder &builder, ::mlir::ReifiedRankedShapedTypeDims &shapes) {
      return detail::ShapeRule::of(*this).reify(builder, *this, shapes);
    }
  }] # !if(!empty(shapeRule), "", [{
    ::mlir::FailureOr<detail::Shape>
    $cppClass::inferShape(Adaptor op, const detail::ShapeRule &rule) {
      return }] # shapeRule # [{;
    }
  }]);
}

class Topos_ViewOp<string mnemonic, list<Trait> traits = []>
    : Topos_Op<mnemonic, traits # [Pure, Topos_View]> {
  let results = (outs Topos_AnyTensor:$result);
}

// The last argument of an op with the trait `Topos_Sized`.
defvar Topos_Sizes = (ins Variadic<Index>:$sizes);

// Builders of such an op that leave its sizes out, for static extents.
class Topos_StaticBuilders<dag parameters> {
  defvar names = !interleave(
      !foreach(i, !range(!size(parameters)), !getdagname(parameters, i)), ", ");
  defvar rest = names # ", ::mlir::ValueRange());";
  list<OpBuilder> all = [
    OpBuilder<parameters, "build($_builder, $_state, " # rest>,
    OpBuilder<!con((ins "::mlir::Type":$type), parameters),
              "build($_builder, $_state, type, " # rest>
  ];
}

// Assembly formats: `head`, and then the types.
class Topos_Format<string head, string types = "type(operands)"> {
  string text = head # " attr-dict `:` " # types # " `->` type($result)";
}

// Prints a type that the operands and the result share only once.
class Topos_SharedTypeFormat<string head, list<string> names = ["input"]> {
  string text = head # " attr-dict `:` custom<SharedType>(type($result), " #
      !interleave(!foreach(name, names, "type($" # name # ")"), ", ") # ")";
}

// Reads the attribute `element_type` off the result type.
class Topos_TypedResultFormat<string head, string types = "type(operands)"> {
  string text = head # " attr-dict `:` " # types # " `->` " #
      "custom<TypedResult>(type($result), $element_type)";
}

#endif // TOPOS_DIALECT_OPBASE_TD
