//===- Types.cpp - Lowers types, in the ops of other dialects too ---------===//

#include "Conversion/ToposToLinalg/Lowerings.h"
#include "topos/Conversion/ToposToLinalg.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

Type lowering::lowerType(Type type) {
  if (auto selection = dyn_cast<SelectionType>(type))
    return getIndicesType(selection);
  if (auto integer = dyn_cast<IntegerType>(type))
    return IntegerType::get(type.getContext(), integer.getWidth());
  if (auto function = dyn_cast<FunctionType>(type))
    return function.clone(map_to_vector(function.getInputs(), lowerType),
                          map_to_vector(function.getResults(), lowerType));
  auto tensor = dyn_cast<TensorType>(type);
  return tensor ? tensor.clone(lowerType(tensor.getElementType())) : type;
}

ToposTypeConverter::ToposTypeConverter() {
  auto cast = [](OpBuilder &b, Type type, ValueRange inputs, Location loc) {
    return UnrealizedConversionCastOp::create(b, loc, type, inputs)
        ->getResult(0);
  };
  addConversion(lowerType);
  addSourceMaterialization(cast);
  addTargetMaterialization(cast);
}

ElementsAttr lowering::lowerElements(ElementsAttr value) {
  auto type = cast<ShapedType>(lowerType(value.getType()));
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return DenseResourceElementsAttr::get(type, resource.getRawHandle());
  if (auto sparse = dyn_cast<SparseElementsAttr>(value))
    return SparseElementsAttr::get(
        type, sparse.getIndices(),
        cast<DenseElementsAttr>(lowerElements(sparse.getValues())));
  auto dense = dyn_cast<DenseIntElementsAttr>(value);
  return dense ? dense.bitcast(type.getElementType()) : value;
}

namespace {
/// Converts the types of an op of `Dialects`, which means the same with them.
template <typename... Dialects>
struct Retype : ConversionPattern {
  Retype(const TypeConverter &converter, MLIRContext *context,
         ConversionTarget &target)
      : ConversionPattern(converter, MatchAnyOpTypeTag(), /*benefit=*/1,
                          context) {
    setDebugName("Retype");
    target.addDynamicallyLegalDialect<Dialects...>([&](Operation *op) {
      auto function = dyn_cast<func::FuncOp>(op);
      return converter.isLegal(op) &&
             (!function ||
              converter.isSignatureLegal(function.getFunctionType())) &&
             all_of(op->getRegions(),
                    [&](Region &body) { return converter.isLegal(&body); });
    });
  }

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<Value> operands,
                  ConversionPatternRewriter &rewriter) const override {
    SmallVector<Type> types;
    if (!isa_and_present<Dialects...>(op->getDialect()))
      return rewriter.notifyMatchFailure(op, "its types may carry meaning");
    if (failed(typeConverter->convertTypes(op->getResults(), types)) ||
        types.size() != op->getNumResults())
      return rewriter.notifyMatchFailure(op, "a result has no one new type");
    if (isa<UnrealizedConversionCastOp>(op) &&
        equal(TypeRange(ValueRange(operands)), types)) {
      rewriter.replaceOp(op, operands);
      return success();
    }

    Operation *copy = rewriter.insert(op->cloneWithoutRegions());
    copy->setOperands(operands);
    for (auto [result, type] : zip_equal(copy->getResults(), types))
      result.setType(type);
    if (auto constant = dyn_cast<arith::ConstantOp>(copy))
      if (auto value = dyn_cast<ElementsAttr>(constant.getValue()))
        constant.setValueAttr(lowerElements(value));
    for (auto [from, to] : zip_equal(op->getRegions(), copy->getRegions())) {
      rewriter.inlineRegionBefore(from, to, to.end());
      if (failed(rewriter.convertRegionTypes(&to, *typeConverter)))
        return rewriter.notifyMatchFailure(op, "an argument has no new type");
    }
    rewriter.replaceOp(op, copy);
    return success();
  }
};
} // namespace

void topos::populateToposRetypingPatterns(const TypeConverter &converter,
                                          RewritePatternSet &patterns,
                                          ConversionTarget &target) {
  populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(
      patterns, converter, /*benefit=*/2);
  patterns
      .add<Retype<BuiltinDialect, arith::ArithDialect, cf::ControlFlowDialect,
                  func::FuncDialect, linalg::LinalgDialect, scf::SCFDialect,
                  tensor::TensorDialect>>(converter, patterns.getContext(),
                                          target);
}
