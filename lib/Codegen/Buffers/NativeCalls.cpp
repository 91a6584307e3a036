//===- NativeCalls.cpp - Calls of functions that have no body -------------===//
//
// As upstream has it, the callee gets a result's storage from `malloc`, and the
// caller frees it. Our own buffers come from the workspace or the runtime. So
// that the two kinds never mix, a result is copied and freed at once, and the
// later passes see only a descriptor come out of the call.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Buffers/NativeCalls.h"

#include "Codegen/Checks/CheckBuilder.h"
#include "Codegen/ToLLVM/TypeConverter.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace topos::kernel;

static bool isArray(Type type) { return isa<TensorType, BaseMemRefType>(type); }

static MemRefType getRowMajorType(Type type) {
  auto shaped = cast<ShapedType>(type);
  return MemRefType::get(shaped.getShape(), shaped.getElementType());
}

static Type getArgumentType(Type type) {
  if (auto unranked = dyn_cast<UnrankedTensorType>(type))
    return UnrankedMemRefType::get(unranked.getElementType(), Attribute());
  return isa<TensorType>(type) ? getRowMajorType(type) : type;
}

static Type getResultType(Type type) {
  if (!isa<RankedTensorType, MemRefType>(type))
    return type;
  return StorageTypeConverter(type.getContext())
      .convertType(getRowMajorType(type));
}

void topos::kernel::bufferizeDeclaration(func::FuncOp declaration) {
  Builder builder(declaration);
  ArrayRef<Type> inputs = declaration.getArgumentTypes();
  ArrayRef<Type> results = declaration.getResultTypes();
  // LLVM does not return a struct as C does, so that goes through a pointer.
  if (llvm::any_of(inputs, llvm::IsaPred<TensorType>) || results.size() > 1 ||
      llvm::any_of(results, isArray))
    declaration->setAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName(),
                         builder.getUnitAttr());
  // C reads more than one bit of a `bool`.
  for (auto [position, type] : llvm::enumerate(inputs))
    if (type.isInteger(1))
      declaration.setArgAttr(position, LLVM::LLVMDialect::getZExtAttrName(),
                             builder.getUnitAttr());
  declaration.setFunctionType(
      builder.getFunctionType(llvm::map_to_vector(inputs, getArgumentType),
                              llvm::map_to_vector(results, getResultType)));
}

/// Copies what `descriptor` points at to a value of `type`, and frees it.
static Value takeResult(CheckBuilder &b, MemRefDescriptor descriptor, Type type,
                        LLVM::LLVMFuncOp release) {
  MemRefType rowMajor = getRowMajorType(type);
  SmallVector<Value> sizes;
  for (auto [axis, declared] : llvm::enumerate(rowMajor.getShape())) {
    Number extent = b.toIndex(descriptor.size(b, b.getLoc(), axis));
    if (ShapedType::isDynamic(declared)) {
      b.requireSize(extent);
      sizes.push_back(b.materialize(extent));
    } else {
      b.requireExtent(extent, b.number(declared), static_cast<int64_t>(axis));
    }
  }
  SmallVector<int64_t> strides(rowMajor.getRank(), ShapedType::kDynamic);
  MemRefType strided = MemRefType::Builder(rowMajor).setLayout(
      b.getAttr<StridedLayoutAttr>(ShapedType::kDynamic, strides));
  Value view = UnrealizedConversionCastOp::create(b, strided, Value(descriptor))
                   .getResult(0);
  Value copy = memref::AllocOp::create(b, rowMajor, sizes);
  memref::CopyOp::create(b, view, copy);
  LLVM::CallOp::create(b, release, descriptor.allocatedPtr(b, b.getLoc()));
  if (isa<TensorType>(type))
    return bufferization::ToTensorOp::create(b, type, copy, /*restrict=*/true,
                                             /*writable=*/true);
  return type == rowMajor ? copy : memref::CastOp::create(b, type, copy);
}

static bool canReturn(Type type) {
  if (isa<UnrankedTensorType, UnrankedMemRefType>(type))
    return false;
  return !isa<MemRefType>(type) ||
         memref::CastOp::areCastCompatible(getRowMajorType(type), type);
}

static LogicalResult bufferizeCall(func::CallOp call,
                                   SymbolTableCollection &symbols) {
  CheckBuilder b(call);
  FailureOr<LLVM::LLVMFuncOp> release = LLVM::LLVMFuncOp();
  for (Type type : llvm::make_filter_range(call.getResultTypes(), isArray)) {
    if (!canReturn(type))
      return call.emitOpError("cannot be compiled: @")
             << call.getCallee() << " has no body, so its result " << type
             << " needs a rank, and a layout that a row-major buffer has";
    auto module = call->getParentOfType<ModuleOp>();
    if (symbols.getSymbolTable(module).lookup<func::FuncOp>("free"))
      return call.emitOpError("cannot be compiled: its result needs C's "
                              "'free', so rename the function @free");
    release = LLVM::lookupOrCreateFreeFn(b, module, &symbols);
    if (failed(release))
      return failure();
  }

  SmallVector<Value> operands(call.getOperands());
  for (Value &operand : operands)
    if (isa<TensorType>(operand.getType()))
      operand = bufferization::ToBufferOp::create(
          b, getArgumentType(operand.getType()), operand, /*read_only=*/true);
  auto native = func::CallOp::create(
      b, call.getCalleeAttr(),
      llvm::map_to_vector(call.getResultTypes(), getResultType), operands);
  for (auto [old, result] :
       llvm::zip_equal(call.getResults(), native.getResults()))
    old.replaceAllUsesWith(
        isArray(old.getType())
            ? takeResult(b, MemRefDescriptor(result), old.getType(), *release)
            : result);
  return success();
}

LogicalResult
topos::kernel::bufferizeNativeCalls(func::FuncOp function,
                                    SymbolTableCollection &symbols) {
  WalkResult result = function.walk([&](func::CallOp call) {
    auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(
        call, call.getCalleeAttr());
    if (!callee.isDeclaration())
      return WalkResult::advance();
    if (failed(bufferizeCall(call, symbols)))
      return WalkResult::interrupt();
    call.erase();
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}
