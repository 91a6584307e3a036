//===- KernelOps.cpp - The code generator's own dialect -------------------===//

#include "Codegen/IR/KernelOps.h"

#include "Codegen/IR/Schedules.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

template <typename T>
static FailureOr<SmallVector<T>> parseList(AsmParser &parser) {
  SmallVector<T> list;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parser.parseInteger(list.emplace_back());
      }))
    return failure();
  return list;
}

#include "Codegen/IR/KernelDialect.cpp.inc"
#include "Codegen/IR/KernelInterfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "Codegen/IR/Schedules.cpp.inc"
#define GET_OP_CLASSES
#include "Codegen/IR/KernelOps.cpp.inc"

void KernelDialect::initialize() {
  addAttributes<GridAttr, ProductsAttr, TileAttr>();
  addOperations<
#define GET_OP_LIST
#include "Codegen/IR/KernelOps.cpp.inc"
      >();
}

Type kernel::getDotType(Type words) {
  Type single = Float32Type::get(words.getContext());
  auto vector = dyn_cast<VectorType>(words);
  return vector ? vector.clone(single) : single;
}

int64_t kernel::getStorageBytes(Type elementType) {
  if (auto complex = dyn_cast<ComplexType>(elementType))
    return 2 * getStorageBytes(complex.getElementType());
  if (auto vector = dyn_cast<VectorType>(elementType)) {
    // LLVM pads each row.
    int64_t lanes = llvm::product_of(vector.getShape().take_back());
    return vector.getNumElements() / lanes *
           static_cast<int64_t>(llvm::PowerOf2Ceil(
               lanes * getStorageBytes(vector.getElementType())));
  }
  if (!elementType.isIntOrFloat())
    return sizeof(int64_t);
  return llvm::PowerOf2Ceil(
      llvm::divideCeil(elementType.getIntOrFloatBitWidth(), 8));
}

LogicalResult kernel::verifyAccess(Operation *op) {
  auto nest = dyn_cast_or_null<NestOp>(op->getParentOp());
  SizesAttr coefficients = cast<AccessOpInterface>(op).getCoefficients();
  if (nest && coefficients.getConstants().size() != nest.getNumLoops() + 1)
    return op->emitOpError("needs one stride per loop");
  if (nest && coefficients.countSymbols() > nest.getSymbols().size())
    return op->emitOpError("has a symbol that its nest lacks");
  return success();
}

Access kernel::readAccess(Operation *nest, SizesAttr coefficients) {
  Access access{coefficients.decode(cast<NestOp>(nest).getSymbols())};
  access.start = access.strides.pop_back_val();
  return access;
}

SizesAttr kernel::writeAccess(Operation *nest, const Access &access) {
  Sizes coefficients = access.strides;
  coefficients.push_back(access.start);
  return cast<NestOp>(nest).encode(coefficients);
}

SizesAttr NestOp::encode(ArrayRef<Size> sizes) {
  SmallVector<Value> symbols(getSymbols());
  SizesAttr encoded = SizesAttr::encode(getContext(), sizes, symbols);
  if (symbols.size() != getSymbols().size())
    getSymbolsMutable().assign(symbols);
  return encoded;
}

StoreOp NestOp::getStore(unsigned index) {
  return getBody()->back().getOperand(index).getDefiningOp<StoreOp>();
}

SmallVector<StoreOp, 4> NestOp::getStores() {
  SmallVector<StoreOp, 4> stores;
  for (unsigned index : llvm::seq(getNumResults()))
    stores.push_back(getStore(index));
  return stores;
}

LogicalResult NestOp::verifyRegions() {
  auto isExtent = [](const Size &size) {
    return size != 0 && size == size.getPositivePart();
  };
  if (getOrdered() > getNumLoops() || getNumLoops() >= 64 ||
      getSpace().countSymbols() > getSymbols().size() ||
      !llvm::all_of(getExtents(), isExtent))
    return emitOpError("has an invalid loop space");
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), getResultTypes()) ||
      llvm::is_contained(getStores(), nullptr))
    return emitOpError("must yield one store per result");
  return verifySchedule(*this);
}

LogicalResult RangeOp::verify() {
  NestOp nest = getNest(*this);
  auto isInside = [&](Value bound) {
    return bound.getParentBlock() == nest.getBody();
  };
  if (findRange(nest) != *this ||
      !llvm::has_single_bit(getAccess().getLoops()) ||
      getAccess() != Access::loop(getLoop(), getStrides().size()) ||
      llvm::any_of(getOperands(), isInside))
    return emitOpError("must be its nest's only one, and give one loop bounds "
                       "from outside");
  return success();
}

Value ReduceOp::getInit() {
  return getCarry().getDefiningOp<CarryOp>().getInit();
}

LogicalResult ReduceOp::verify() {
  if (!getCarry().getDefiningOp<CarryOp>())
    return emitOpError("must close a topos_kernel.carry");
  return success();
}

LogicalResult LaunchOp::verifyRegions() {
  if (getBody()->getNumArguments() != getNumOperands() + 1)
    return emitOpError("needs an argument for the block and for each operand");
  if (getScaled() &&
      (getInputs().empty() || !getOperand(0).getType().isIndex()))
    return emitOpError("is scaled, so its first input must be an index");
  if (getBody()->back().getNumOperands() != getOutputs().size())
    return emitOpError("must yield one value per output");
  for (tensor::ExtractOp extract : getOps<tensor::ExtractOp>())
    if (extract.getIndices().size() != 1)
      return extract.emitOpError("in a launch must read a tensor of one axis");
  return success();
}

Value LaunchOp::capture(Value value) {
  unsigned position = llvm::find(getInputs(), value) - getInputs().begin();
  if (position == getInputs().size()) {
    getInputsMutable().append(value);
    getBody()->insertArgument(position + 1, value.getType(), value.getLoc());
  }
  return getBody()->getArgument(position + 1);
}

void LaunchOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
}

bool LaunchOp::mayOverwrite(OpOperand &input, OpOperand &output) {
  Value destination = getArgument(output);
  auto store = destination.hasOneUse()
                   ? dyn_cast<StoreOp>(*destination.user_begin())
                   : nullptr;
  // A later nest that continues this result would write other positions.
  if (!store || !llvm::is_contained(getBody()->back().getOperands(),
                                    getStoredResult(store)))
    return false;
  return llvm::all_of(getArgument(input).getUsers(), [&](Operation *user) {
    auto load = dyn_cast<LoadOp>(user);
    return load && load->getBlock() == store->getBlock() &&
           isSamePosition(load, store);
  });
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getCalleeAttr());
  if (!callee || callee.getNumArguments() != getInputs().size() + 2)
    return emitOpError("must name a kernel that takes its operands");
  return success();
}
