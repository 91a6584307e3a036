//===- Dialect.cpp - The topos dialect and its type -----------------------===//

#include "topos/Dialect/Dialect.h"

#include "Dialect/IR/ShapeFormulas.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <memory>

using namespace mlir;
using namespace topos;

#include "topos/Dialect/Dialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "topos/Dialect/Types.cpp.inc"

namespace {
struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

struct ExtentOrigins : ExtentDialectInterface {
  using ExtentDialectInterface::ExtentDialectInterface;

  std::optional<Extent> findOrigin(OpResult shaped, int64_t axis) const final {
    Operation *op = shaped.getOwner();
    FailureOr<ShapeFormulas> formulas = ShapeFormulas::of(op);
    if (failed(formulas))
      return std::nullopt;
    return ShapeFormulas::findExtent(
        op, formulas->results[shaped.getResultNumber()][axis]);
  }
};

/// Stamps bytecode with the dialect's version, so that a later release can
/// upgrade it and this one refuses what it would misread.
struct BytecodeVersioning : BytecodeDialectInterface {
  explicit BytecodeVersioning(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  /// Rises whenever an op's attributes or meaning change.
  static constexpr uint64_t kVersion = 1;

  void writeVersion(DialectBytecodeWriter &writer) const final {
    writer.writeVarInt(kVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version > kVersion) {
      reader.emitError() << "this bytecode has version " << version
                         << " of the topos dialect, but this release reads "
                            "versions up to "
                         << kVersion;
      return nullptr;
    }
    return std::make_unique<DialectVersion>();
  }
};
} // namespace

void ToposDialect::initialize() {
  registerOps();
  addTypes<SelectionType>();
  addInterfaces<Inliner, ExtentOrigins, BytecodeVersioning>();
}

Operation *ToposDialect::materializeConstant(OpBuilder &builder,
                                             Attribute value, Type type,
                                             Location location) {
  auto elements = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (!elements || elements.getType() != type)
    return nullptr;
  return LeafOp::create(builder, location, elements);
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

Type SelectionType::parse(AsmParser &parser) {
  SMLoc location = parser.getCurrentLocation();
  SmallVector<int64_t, 2> extents;
  if (parser.parseLess() ||
      parser.parseDimensionList(extents, /*allowDynamic=*/true,
                                /*withTrailingX=*/false) ||
      parser.parseGreater())
    return {};
  if (extents.size() != 2) {
    parser.emitError(location, "expected two extents: <count x vocab>");
    return {};
  }
  return parser.getChecked<SelectionType>(location, parser.getContext(),
                                          extents[0], extents[1]);
}

void SelectionType::print(AsmPrinter &printer) const {
  printer << '<';
  printer.printDimensionList({getCount(), getVocab()});
  printer << '>';
}

LogicalResult
SelectionType::verify(function_ref<InFlightDiagnostic()> emitError,
                      int64_t count, int64_t vocab) {
  for (int64_t extent : {count, vocab})
    if (ShapedType::isStatic(extent) && extent < 1)
      return emitError() << "a selection's extents must be positive";
  return success();
}

/// Takes `other` into `extent` if it says more, or fails if the two differ.
static bool meetExtent(int64_t &extent, int64_t other) {
  if (ShapedType::isDynamic(extent))
    extent = other;
  return extent == other || ShapedType::isDynamic(other);
}

static Type meetSelections(SelectionType lhs, SelectionType rhs) {
  int64_t count = lhs.getCount();
  int64_t vocab = lhs.getVocab();
  if (!meetExtent(count, rhs.getCount()) || !meetExtent(vocab, rhs.getVocab()))
    return {};
  return SelectionType::get(lhs.getContext(), count, vocab);
}

static Type meetTensors(TensorType lhs, TensorType rhs) {
  if (lhs.getElementType() != rhs.getElementType())
    return {};
  if (!lhs.hasRank() || !rhs.hasRank())
    return lhs.hasRank() ? lhs : rhs;
  Attribute encoding = cast<RankedTensorType>(lhs).getEncoding();
  if (lhs.getRank() != rhs.getRank() ||
      encoding != cast<RankedTensorType>(rhs).getEncoding())
    return {};
  SmallVector<int64_t> shape(lhs.getShape());
  for (auto [extent, other] : llvm::zip_equal(shape, rhs.getShape()))
    if (!meetExtent(extent, other))
      return {};
  return RankedTensorType::get(shape, lhs.getElementType(), encoding);
}

Type topos::meetTypes(Type lhs, Type rhs) {
  if (lhs == rhs)
    return lhs;
  if (isa<SelectionType>(lhs) && isa<SelectionType>(rhs))
    return meetSelections(cast<SelectionType>(lhs), cast<SelectionType>(rhs));
  if (isa<TensorType>(lhs) && isa<TensorType>(rhs))
    return meetTensors(cast<TensorType>(lhs), cast<TensorType>(rhs));
  return {};
}

bool topos::isStaticType(Type type) {
  if (auto selection = dyn_cast<SelectionType>(type))
    return ShapedType::isStatic(selection.getCount()) &&
           ShapedType::isStatic(selection.getVocab());
  auto tensor = dyn_cast<TensorType>(type);
  return !tensor || tensor.hasStaticShape();
}

bool topos::hasStaticTypes(Operation *op) {
  return getSizeOperands(op).empty() &&
         llvm::all_of(op->getOperandTypes(), isStaticType) &&
         llvm::all_of(op->getResultTypes(), isStaticType);
}
