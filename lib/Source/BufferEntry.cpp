//===- BufferEntry.cpp - Entries that take or give memrefs ----------------===//
//
// The engines and the bindings know only row-major tensors, and writes that are
// declared. So such an entry is wrapped, and none of them needs to know of it.
//
//===----------------------------------------------------------------------===//

#include "Source/BufferEntry.h"
#include "Support/Addresses.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace topos;

Type topos::getHostType(Type type) {
  return isa<BaseMemRefType>(type) ? memref::getTensorTypeFromMemRefType(type)
                                   : type;
}

bool topos::passesBuffers(func::FuncOp function) {
  return llvm::any_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                               function.getResultTypes()),
                      llvm::IsaPred<BaseMemRefType>);
}

//===----------------------------------------------------------------------===//
// Writes
//===----------------------------------------------------------------------===//

/// The uses of `buffer` and of its aliases, also in the functions that get one.
/// A call is among them only if its callee is not known to read alone.
static SmallVector<OpOperand *> findUses(Value buffer,
                                         const BufferViewFlowAnalysis &aliases,
                                         SymbolTable &symbols) {
  SmallVector<OpOperand *> uses;
  SetVector<Value> buffers(llvm::from_range, aliases.resolve(buffer));
  for (size_t done = 0; done < buffers.size(); ++done) {
    for (OpOperand &use : buffers[done].getUses()) {
      auto call = dyn_cast<func::CallOp>(use.getOwner());
      auto callee =
          call ? symbols.lookup<func::FuncOp>(call.getCallee()) : nullptr;
      unsigned position = use.getOperandNumber();
      if (callee && !callee.isDeclaration())
        buffers.insert_range(aliases.resolve(callee.getArgument(position)));
      else if (!callee || callee.getArgAttr(position, "bufferization.access") !=
                              StringAttr::get(buffer.getContext(), "read"))
        uses.push_back(&use);
    }
  }
  return uses;
}

static bool mayWrite(OpOperand *use) {
  Operation *op = use->getOwner();
  if (auto tensor = dyn_cast<bufferization::ToTensorOp>(op))
    return tensor.getWritable();
  if (isa<memref::ExtractAlignedPointerAsIndexOp>(op))
    return !isOnlyCompared(op->getResult(0));
  // A buffer that is stored or converted cannot be followed.
  if (isa<memref::StoreOp, UnrealizedConversionCastOp>(op))
    return true;
  if (isa<RegionBranchOpInterface>(op))
    return false;
  auto interface = dyn_cast<MemoryEffectOpInterface>(op);
  if (!interface)
    return true;
  SmallVector<MemoryEffects::EffectInstance> effects;
  interface.getEffects(effects);
  return llvm::any_of(effects, [&](MemoryEffects::EffectInstance &effect) {
    return isa<MemoryEffects::Write>(effect.getEffect()) &&
           (!effect.getValue() || effect.getValue() == use->get());
  });
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

/// Whether a row-major buffer can be cast to `type`.
static bool hasLayout(MemRefType rowMajor, BaseMemRefType type) {
  auto ranked = dyn_cast<MemRefType>(type);
  if (!ranked || ranked.getLayout().isIdentity())
    return true;
  auto agree = [](int64_t actual, int64_t wanted) {
    return ShapedType::isDynamic(wanted) || actual == wanted;
  };
  auto [strides, offset] = ranked.getStridesAndOffset();
  return agree(0, offset) &&
         llvm::equal(rowMajor.getStridesAndOffset().first, strides, agree);
}

/// A new buffer of `shape`, with the strides and the offset that `type` fixes.
/// Null if those leave no room for each element in a place of its own.
static Value allocateStrided(ImplicitLocOpBuilder &builder,
                             ArrayRef<int64_t> shape, MemRefType type) {
  constexpr uint64_t kMostElements = uint64_t{1} << 56;
  auto [strides, offset] = type.getStridesAndOffset();
  // Each axis steps over all those before it. The dynamic ones come last.
  auto getStep = [&strides = strides](size_t axis) {
    return llvm::AbsoluteValue(strides[axis]);
  };
  auto axes = llvm::to_vector(llvm::seq(shape.size()));
  llvm::sort(axes, [&](size_t a, size_t b) {
    return std::pair(getStep(a), b) < std::pair(getStep(b), a);
  });

  bool isEmpty = llvm::is_contained(shape, 0);
  uint64_t span = 1, below = 0;
  for (size_t axis : axes) {
    if (ShapedType::isDynamic(strides[axis]))
      strides[axis] = static_cast<int64_t>(span);
    if (isEmpty || shape[axis] == 1)
      continue;
    auto reach =
        llvm::SaturatingMultiply<uint64_t>(shape[axis] - 1, getStep(axis));
    if (getStep(axis) < span || reach > kMostElements)
      return nullptr;
    span += reach;
    below += strides[axis] < 0 ? reach : 0;
  }
  if (ShapedType::isDynamic(offset))
    offset = static_cast<int64_t>(below);
  if (offset < static_cast<int64_t>(below) ||
      offset > static_cast<int64_t>(kMostElements))
    return nullptr;

  Value storage = memref::AllocOp::create(
      builder, MemRefType::get(static_cast<int64_t>(offset - below + span),
                               type.getElementType()));
  auto placed =
      MemRefType::get(shape, type.getElementType(),
                      builder.getAttr<StridedLayoutAttr>(offset, strides));
  return memref::ReinterpretCastOp::create(builder, placed, storage, offset,
                                           shape, strides);
}

/// A buffer that holds `tensor`, and can be cast to the type of `argument`.
static FailureOr<Value> toBuffer(ImplicitLocOpBuilder &builder, Value tensor,
                                 BlockArgument argument, bool isWritten) {
  auto type = cast<BaseMemRefType>(argument.getType());
  auto refuse = [&] {
    return emitError(argument.getLoc(), "cannot pass ")
           << tensor.getType() << " as " << type << ": ";
  };
  auto host = dyn_cast<RankedTensorType>(tensor.getType());
  auto ranked = dyn_cast<MemRefType>(type);
  if (!host)
    return refuse() << "give the arguments' shapes";
  if (type.getMemorySpace() || (ranked && !ranked.isStrided()))
    return refuse() << "it needs a strided layout and the default memory space";

  auto rowMajor = MemRefType::get(host.getShape(), host.getElementType());
  bool fits = hasLayout(rowMajor, type);
  Value buffer = bufferization::ToBufferOp::create(
      builder, rowMajor, tensor, /*read_only=*/!isWritten || !fits);
  if (fits)
    return buffer;
  if (!host.hasStaticShape())
    return refuse() << "give the arguments' shapes";
  Value strided = allocateStrided(builder, host.getShape(), ranked);
  if (!strided)
    return refuse() << "its strides make elements overlap, or lead outside "
                       "any buffer";
  memref::CopyOp::create(builder, buffer, strided);
  return strided;
}

//===----------------------------------------------------------------------===//
// The wrapper
//===----------------------------------------------------------------------===//

LogicalResult topos::passBuffersAsTensors(func::FuncOp function,
                                          TypeRange hostTypes) {
  function.getContext()
      ->loadDialect<bufferization::BufferizationDialect,
                    memref::MemRefDialect>();
  Operation *module = function->getParentOp();
  BufferViewFlowAnalysis aliases(module);
  SymbolTable symbols(module);

  func::FuncOp wrapper = function.cloneWithoutRegions();
  wrapper->removeAttr(attr::kCustomVjp);
  if (failed(symbols.renameToUnique(function, {})))
    return function.emitError("cannot find all uses of @")
           << function.getName();
  function.setPrivate();
  symbols.insert(wrapper);
  Block &body = wrapper.getBody().emplaceBlock();
  auto builder = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &body);

  SmallVector<Value> operands;
  SmallVector<std::pair<unsigned, Value>> written;
  for (BlockArgument argument : function.getArguments()) {
    Type type = argument.getType();
    if (!isa<BaseMemRefType>(type)) {
      operands.push_back(body.addArgument(type, argument.getLoc()));
      continue;
    }
    unsigned position = argument.getArgNumber();
    SmallVector<OpOperand *> uses = findUses(argument, aliases, symbols);
    for (OpOperand *use : uses)
      if (isa<memref::DeallocOp>(use->getOwner()) && use->get() == argument)
        return use->getOwner()->emitOpError("frees argument ")
               << position << ", which belongs to the caller";
    bool isWritten = llvm::any_of(uses, mayWrite);
    Value tensor = body.addArgument(hostTypes[position], argument.getLoc());
    FailureOr<Value> buffer = toBuffer(builder, tensor, argument, isWritten);
    if (failed(buffer))
      return failure();
    if (isWritten)
      written.emplace_back(position, *buffer);
    operands.push_back(buffer->getType() == type
                           ? *buffer
                           : memref::CastOp::create(builder, type, *buffer));
  }

  SmallVector<Value> results(
      func::CallOp::create(builder, function, operands).getResults());
  SmallVector<DictionaryAttr> resultAttrs;
  function.getAllResultAttrs(resultAttrs);
  for (auto [position, buffer] : written) {
    results.push_back(buffer);
    resultAttrs.push_back(builder.getDictionaryAttr(
        {{attr::kInPlace, builder.getI64IntegerAttr(position)}}));
  }
  for (Value &result : results)
    if (isa<BaseMemRefType>(result.getType()))
      result = bufferization::ToTensorOp::create(
          builder, getHostType(result.getType()), result, /*restrict=*/true);
  func::ReturnOp::create(builder, results);
  wrapper.setFunctionType(builder.getFunctionType(
      body.getArgumentTypes(), ValueRange(results).getTypes()));
  wrapper.setAllResultAttrs(resultAttrs);
  return success();
}
