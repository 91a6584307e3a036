//===- RequestOps.cpp - Requests for transforms ---------------------------===//

#include "Dialect/IR/Cotangents.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

/// Checks that the values that `noun` names fit `expected`, in number and type.
static LogicalResult verifyTypes(Operation *op, StringRef noun,
                                 TypeRange actual, TypeRange expected) {
  if (actual.size() != expected.size())
    return op->emitOpError("expected ") << expected.size() << " " << noun
                                        << (expected.size() == 1 ? "" : "s")
                                        << ", but has " << actual.size();
  for (auto [index, given, wanted] : llvm::enumerate(actual, expected))
    if (!meetTypes(given, wanted))
      return op->emitOpError() << noun << " " << index << " is " << given
                               << ", but should be " << wanted;
  return success();
}

/// Checks that `derivatives` has one entry for each floating one of `primals`.
static LogicalResult verifyDerivatives(Operation *op, StringRef noun,
                                       TypeRange derivatives,
                                       TypeRange primals) {
  std::optional<SmallVector<Type>> expected = getCotangentTypes(primals);
  return expected ? verifyTypes(op, noun, derivatives, *expected) : success();
}

namespace {
/// The types of a request whose call is valid, by their roles.
struct RequestTypes {
  SmallVector<Type> wrt;
  TypeRange results;
  TypeRange derivatives;
};
} // namespace

/// Checks what all requests share: the call, and `wrt`.
template <typename Op>
static FailureOr<RequestTypes> verifyCall(Op op,
                                          SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(
      op, op.getCalleeAttr());
  if (!callee)
    return op.emitOpError() << op.getCalleeAttr() << " is not a function";

  TypeRange arguments = op.getArguments().getTypes();
  SmallVector<Type> expected(callee.getArgumentTypes());
  // Its gradient buffers follow the arguments, since it has no seeds.
  if (isa<GradOp>(*op))
    for (uint64_t position : op.getWrt())
      if (position < callee.getNumArguments() &&
          isa<MemRefType>(expected[position]))
        expected.push_back(callee.getArgumentTypes()[position]);
  TypeRange all = op->getResultTypes();
  size_t numResults = std::min<size_t>(callee.getNumResults(), all.size());
  RequestTypes types{
      {}, all.take_front(numResults), all.drop_front(numResults)};
  if (failed(verifyTypes(op, "argument", arguments, expected)) ||
      failed(verifyTypes(op, "result", types.results, callee.getResultTypes())))
    return failure();

  arguments = arguments.take_front(callee.getNumArguments());
  if (op.getWrt().empty())
    return op.emitOpError("wrt must list at least one argument");
  llvm::SmallBitVector listed(arguments.size());
  for (int64_t position : op.getWrt()) {
    if (position < 0 || position >= static_cast<int64_t>(arguments.size()))
      return op.emitOpError("wrt lists argument ")
             << position << ", but " << op.getCalleeAttr() << " takes "
             << arguments.size();
    if (listed.test(position))
      return op.emitOpError("wrt lists argument ") << position << " twice";
    if (isData(arguments[position]))
      return op.emitOpError("wrt lists argument ")
             << position << ", but " << arguments[position]
             << " has no derivative";
    listed.set(position);
    types.wrt.push_back(arguments[position]);
  }
  return types;
}

static bool mayHoldOneFloat(Type type) {
  if (isData(type))
    return false;
  auto tensor = dyn_cast<RankedTensorType>(type);
  return !tensor || llvm::all_of(tensor.getShape(), [](int64_t size) {
    return size == 1 || ShapedType::isDynamic(size);
  });
}

LogicalResult GradOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  FailureOr<RequestTypes> types = verifyCall(*this, symbolTable);
  if (failed(types))
    return failure();
  if (types->results.empty())
    return emitOpError() << getCalleeAttr() << " has no result";
  if (!mayHoldOneFloat(types->results.front()))
    return emitOpError("the first result of ")
           << getCalleeAttr() << " must hold one float, but is "
           << types->results.front() << "; topos.vjp takes any result";
  return verifyDerivatives(*this, "gradient", types->derivatives, types->wrt);
}

LogicalResult VjpOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  FailureOr<RequestTypes> types = verifyCall(*this, symbolTable);
  if (failed(types))
    return failure();
  SmallVector<Type> seeded(types->results);
  llvm::copy_if(types->wrt, std::back_inserter(seeded),
                llvm::IsaPred<MemRefType>);
  if (failed(verifyDerivatives(*this, "seed", getSeeds().getTypes(), seeded)))
    return failure();
  return verifyDerivatives(*this, "cotangent", types->derivatives, types->wrt);
}

LogicalResult JvpOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  FailureOr<RequestTypes> types = verifyCall(*this, symbolTable);
  if (failed(types) ||
      failed(verifyDerivatives(*this, "tangent", getTangents().getTypes(),
                               types->wrt)))
    return failure();
  return verifyDerivatives(*this, "result tangent", types->derivatives,
                           types->results);
}

//===----------------------------------------------------------------------===//
// VmapOp
//===----------------------------------------------------------------------===//

int64_t VmapOp::getBatchSize() {
  for (int64_t position : getOver())
    if (auto type = dyn_cast<RankedTensorType>(getOperand(position).getType());
        type && !type.isDynamicDim(0))
      return type.getDimSize(0);
  return ShapedType::kDynamic;
}

Type VmapOp::getBatchType(Type type, int64_t size) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return RankedTensorType::Builder(tensor).insertDim(size, 0);
  if (type.isIntOrIndexOrFloat())
    return RankedTensorType::get(size, type);
  return dyn_cast<UnrankedTensorType>(type);
}

SmallVector<Type> VmapOp::getEntryTypes(TypeRange declared) {
  SmallVector<Type> types(getOperandTypes());
  for (int64_t position : getOver()) {
    auto batch = cast<TensorType>(types[position]);
    if (!isa<TensorType>(declared[position]))
      types[position] = batch.getElementType();
    else if (batch.hasRank())
      types[position] = batch.clone(batch.getShape().drop_front());
  }
  return types;
}

LogicalResult VmapOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  auto callee = symbolTable.lookupNearestSymbolFrom<FunctionOpInterface>(
      *this, getCalleeAttr());
  if (!callee)
    return emitOpError() << getCalleeAttr() << " is not a function";
  if (getOver().empty() ||
      llvm::adjacent_find(getOver(), std::greater_equal()) != getOver().end())
    return emitOpError(
        "over must list at least one argument, in ascending order");
  for (int64_t position : getOver()) {
    auto type = static_cast<uint64_t>(position) < getNumOperands()
                    ? dyn_cast<TensorType>(getOperand(position).getType())
                    : nullptr;
    if (!type || (type.hasRank() && type.getRank() == 0))
      return emitOpError("argument ") << position << " has no axis to map over";
  }

  SmallVector<Type> arguments(callee.getArgumentTypes());
  SmallVector<Type> results(callee.getResultTypes());
  SmallVector<Type *> batched(llvm::make_pointer_range(results));
  for (uint64_t position : getOver())
    if (position < arguments.size())
      batched.push_back(&arguments[position]);
  for (Type *type : batched) {
    Type batch = getBatchType(*type, getBatchSize());
    if (!batch)
      return emitOpError("cannot make a batch of ") << *type;
    *type = batch;
  }
  return failure(
      failed(verifyTypes(*this, "argument", getOperandTypes(), arguments)) ||
      failed(verifyTypes(*this, "result", getResultTypes(), results)));
}
