//===- RuntimeBuilder.cpp - Emits what Runtime/Program.h declares ---------===//

#include "Codegen/ToLLVM/RuntimeBuilder.h"

#include "Codegen/IR/KernelOps.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace topos::kernel;

RuntimeBuilder::RuntimeBuilder(ModuleOp module)
    : ImplicitLocOpBuilder(module.getLoc(), module.getContext()),
      symbols(module), converter(module.getContext()) {}

/// Changes the type of `value` to or from the LLVM dialect's, for the
/// conversion to resolve.
static Value bridge(ImplicitLocOpBuilder &builder, Type type, Value value) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(builder, type, value).getResult(0);
}

Type RuntimeBuilder::getPointerType() {
  return getType<LLVM::LLVMPointerType>();
}

Value RuntimeBuilder::getInteger(int64_t value) {
  return LLVM::ConstantOp::create(*this, getI64Type(), value);
}

Value RuntimeBuilder::getString(StringRef text) {
  LLVM::GlobalOp &global = strings[text];
  if (!global) {
    OpBuilder detached(getContext());
    global = LLVM::GlobalOp::create(
        detached, getLoc(),
        LLVM::LLVMArrayType::get(getI8Type(), text.size() + 1),
        /*isConstant=*/true, LLVM::Linkage::Private,
        "text." + llvm::utostr(strings.size()),
        getStringAttr(text.str() + '\0'));
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(*this, global);
}

Value RuntimeBuilder::getSlot(Value base, int64_t index) {
  return LLVM::GEPOp::create(
      *this, getPointerType(), getI64Type(), base,
      ArrayRef<LLVM::GEPArg>(static_cast<int32_t>(index)));
}

Value RuntimeBuilder::loadScalar(Type type, Value address) {
  if (!type.isInteger(1))
    return bridge(
        *this, type,
        LLVM::LoadOp::create(*this, converter.convertType(type), address));
  return LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::ne,
                              loadScalar(getI8Type(), address),
                              LLVM::ConstantOp::create(*this, getI8Type(), 0));
}

void RuntimeBuilder::storeScalar(Value value, Value address) {
  if (value.getType().isInteger(1))
    value = LLVM::ZExtOp::create(*this, getI8Type(), value);
  LLVM::StoreOp::create(
      *this, bridge(*this, converter.convertType(value.getType()), value),
      address);
}

Value RuntimeBuilder::createBuffer(MemRefType type, Value data,
                                   ValueRange dynamicExtents) {
  if (type.hasStaticShape()) {
    Value buffer = bridge(*this, type,
                          MemRefDescriptor::fromStaticShape(
                              *this, getLoc(), converter, type, data));
    bases[buffer] = data;
    return buffer;
  }
  // A view works out the strides. The size of what it views is never read.
  return memref::ViewOp::create(
      *this, type, createBuffer(MemRefType::get(1, getI8Type()), data),
      arith::ConstantIndexOp::create(*this, 0), dynamicExtents);
}

Value RuntimeBuilder::loadBuffer(MemRefType type, Value table, int64_t slot) {
  Value buffer =
      createBuffer(type, loadScalar(getPointerType(), getSlot(table, slot)));
  slots[buffer] = {table, slot};
  return buffer;
}

/// The buffer with the same base as `buffer`, of which that is a view, or null.
static Value getSourceOfCast(Value buffer) {
  Operation *op = buffer.getDefiningOp();
  if (!isa_and_present<memref::CastOp, memref::ExtractStridedMetadataOp,
                       memref::ReinterpretCastOp>(op))
    return nullptr;
  return dyn_cast<TypedValue<MemRefType>>(op->getOperand(0));
}

Value RuntimeBuilder::advance(Value pointer, int64_t bytes) {
  if (bytes == 0)
    return pointer;
  LLVM::GEPArg distance = llvm::isInt<LLVM::kGEPConstantBitWidth>(bytes)
                              ? LLVM::GEPArg(static_cast<int32_t>(bytes))
                              : LLVM::GEPArg(getInteger(bytes));
  return LLVM::GEPOp::create(*this, getPointerType(), getI8Type(), pointer,
                             ArrayRef(distance));
}

Value RuntimeBuilder::getBase(Value buffer) {
  // Seeing through views spares them a descriptor, which is a dozen ops.
  while (Value source = getSourceOfCast(buffer))
    buffer = source;
  if (auto view = buffer.getDefiningOp<memref::ViewOp>())
    if (std::optional<int64_t> shift = getConstantIntValue(view.getByteShift()))
      return advance(getBase(view.getSource()), *shift);
  if (auto [table, slot] = slots.lookup(buffer); table)
    return loadScalar(getPointerType(), getSlot(table, slot));
  if (Value base = bases.lookup(buffer))
    return base;
  return MemRefDescriptor(
             bridge(*this, converter.convertType(buffer.getType()), buffer))
      .alignedPtr(*this, getLoc());
}

Value RuntimeBuilder::getData(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  int64_t offset = type.getStridesAndOffset().second;
  assert(ShapedType::isStatic(offset) && "expected a static offset");
  return advance(getBase(buffer),
                 offset * getStorageBytes(type.getElementType()));
}

Value RuntimeBuilder::callRuntime(StringRef name, ValueRange arguments,
                                  Type result) {
  std::string symbol = ("topos_rt_" + name).str();
  auto function = symbols.lookup<LLVM::LLVMFuncOp>(symbol);
  if (!function) {
    OpBuilder detached(getContext());
    function = LLVM::LLVMFuncOp::create(
        detached, getLoc(), symbol,
        LLVM::LLVMFunctionType::get(result ? result
                                           : getType<LLVM::LLVMVoidType>(),
                                    llvm::to_vector(arguments.getTypes())));
    symbols.insert(function);
  }
  auto call = LLVM::CallOp::create(*this, function, arguments);
  return result ? call.getResult() : Value();
}

Value RuntimeBuilder::getAddress(Operation *function) {
  auto callee = cast<func::FuncOp>(function);
  return bridge(*this, getPointerType(),
                func::ConstantOp::create(*this, callee.getFunctionType(),
                                         callee.getSymName()));
}

Value RuntimeBuilder::createStruct(ValueRange fields) {
  Value result = LLVM::PoisonOp::create(
      *this, LLVM::LLVMStructType::getLiteral(
                 getContext(), llvm::to_vector(fields.getTypes())));
  for (auto [index, field] : llvm::enumerate(fields))
    result = LLVM::InsertValueOp::create(*this, result, field, index);
  return result;
}

LLVM::GlobalOp RuntimeBuilder::defineConstant(StringRef name,
                                              LLVM::Linkage linkage,
                                              function_ref<Value()> build) {
  InsertionGuard guard(*this);
  clearInsertionPoint();
  auto global = LLVM::GlobalOp::create(*this, getI8Type(), /*isConstant=*/true,
                                       linkage, name, Attribute());
  symbols.insert(global);
  createBlock(&global.getInitializerRegion());
  Value value = build();
  LLVM::ReturnOp::create(*this, value);
  global.setGlobalType(value.getType());
  return global;
}

LLVM::GlobalOp RuntimeBuilder::defineProgram(StringRef name, Operation *entry,
                                             int64_t workspaceBytes,
                                             int64_t scratchBytes,
                                             ArrayRef<KernelInfo> kernels,
                                             LLVM::GlobalOp measure) {
  // An array of equal structs lies in memory like one struct of all their
  // fields.
  LLVM::GlobalOp table;
  if (!kernels.empty())
    table =
        defineConstant((name + ".kernels").str(), LLVM::Linkage::Private, [&] {
          SmallVector<Value> fields;
          for (const KernelInfo &kernel : kernels)
            fields.append({getString(kernel.description),
                           getString(kernel.location),
                           getInteger(kernel.flops)});
          return createStruct(fields);
        });
  auto pointTo = [&](LLVM::GlobalOp global) -> Value {
    if (global)
      return LLVM::AddressOfOp::create(*this, global);
    return LLVM::ZeroOp::create(*this, getPointerType());
  };
  return defineConstant(name, LLVM::Linkage::External, [&] {
    return createStruct({getAddress(entry), getInteger(workspaceBytes),
                         getInteger(scratchBytes),
                         getInteger(static_cast<int64_t>(kernels.size())),
                         pointTo(table), pointTo(measure)});
  });
}
