//===- Accesses.cpp - What each op on buffers does to their contents ------===//

#include "Autodiff/Buffers/Buffers.h"
#include "Autodiff/Buffers/Contents.h"
#include "Autodiff/Core/Rewrites.h"
#include "Autodiff/Loops/Indices.h"
#include "topos/Autodiff/Models.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;

static void replace(Operation *op, ValueRange values = {}) {
  op->replaceAllUsesWith(values);
  op->erase();
}

namespace {
struct OpPromoter {
  void visitLinalg(DestinationStyleOpInterface op);
  void visitDefinition(Operation *op);
  void visitAccess(Operation *op);
  void visitVectorAccess(Operation *op);

  /// The entries of any buffer, promoted or not.
  Value read(Value buffer) {
    return aliases.isPromoted(buffer)
               ? contents.read(buffer)
               : readBuffer(b, b.getLoc(), buffer, /*snapshot=*/true);
  }
  void write(Value buffer, Value tensor) {
    if (aliases.isPromoted(buffer))
      return contents.write(buffer, tensor);
    Type type = getContentsType(buffer.getType());
    writeBuffer(b, b.getLoc(), castAll(b, b.getLoc(), {tensor}, type).front(),
                buffer);
  }

  ImplicitLocOpBuilder &b;
  Aliases &aliases;
  Contents &contents;
};
} // namespace

void OpPromoter::visitLinalg(DestinationStyleOpInterface op) {
  SmallVector<Value> outputs = op.getDpsInits();
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return isa<MemRefType>(operand.getType()) ? read(operand) : operand;
      });
  Operation *onTensors = rebuild(
      op, operands, ValueRange(operands).take_back(outputs.size()).getTypes());
  for (auto [output, result] :
       llvm::zip_equal(outputs, onTensors->getResults()))
    write(output, result);
  op->erase();
}

/// Begins a storage. A view has nothing to do until it is accessed.
void OpPromoter::visitDefinition(Operation *op) {
  Value buffer = op->getResult(0);
  Indices index(b, b.getLoc());
  TypeSwitch<Operation *>(op)
      .Case<memref::AllocOp, memref::AllocaOp>(
          [&](auto op) { contents.defineEmpty(buffer, op.getDynamicSizes()); })
      .Case([&](ub::PoisonOp) {
        size_t count = cast<MemRefType>(buffer.getType()).getNumDynamicDims();
        contents.defineEmpty(buffer,
                             SmallVector<Value>(count, index.constant(0)));
      })
      .Case([&](bufferization::ToBufferOp op) {
        contents.define(buffer, op.getTensor());
      })
      .Case([&](arith::SelectOp op) {
        // A select of tensors would need the two to have the same extents.
        auto yield = [&](Value side) {
          return [this, side](OpBuilder &, Location) {
            SmallVector<Value> values;
            contents.handOn(side, values);
            scf::YieldOp::create(b, values);
          };
        };
        ValueRange chosen =
            scf::IfOp::create(b, op.getCondition(), yield(op.getTrueValue()),
                              yield(op.getFalseValue()))
                .getResults();
        contents.receive(buffer, chosen);
      });
}

void OpPromoter::visitAccess(Operation *op) {
  auto modify = [&](auto op, auto getNext) {
    Value old = contents.load(op.getMemref(), op.getIndices());
    contents.store(op.getMemref(), op.getIndices(), getNext(old));
    replace(op, old);
  };
  TypeSwitch<Operation *>(op)
      .Case([&](memref::LoadOp op) {
        replace(op, contents.load(op.getMemref(), op.getIndices()));
      })
      .Case([&](memref::StoreOp op) {
        contents.store(op.getMemref(), op.getIndices(), op.getValue());
        replace(op);
      })
      .Case([&](memref::AtomicRMWOp op) {
        modify(op, [&](Value old) {
          return op.getKind() == arith::AtomicRMWKind::assign
                     ? op.getValue()
                     : arith::getReductionOp(op.getKind(), b, b.getLoc(), old,
                                             op.getValue());
        });
      })
      .Case([&](memref::GenericAtomicRMWOp op) {
        modify(op, [&](Value old) {
          return copyBlock(b, op.getAtomicBody().front(), old).front();
        });
      })
      .Case([&](memref::CopyOp op) {
        write(op.getTarget(), read(op.getSource()));
        replace(op);
      })
      .Case([&](bufferization::MaterializeInDestinationOp op) {
        write(op.getDest(), op.getSource());
        replace(op);
      })
      .Case([&](bufferization::ToTensorOp op) {
        replace(op, castAll(b, b.getLoc(), {read(op.getBuffer())},
                            op->getResultTypes()));
      })
      .Case([&](memref::DimOp op) {
        Contents::Extents extents = contents.getExtents(op.getSource());
        uint64_t axis = op.getConstantIndex().value_or(-1);
        replace(op, axis < extents.size()
                        ? Indices(b, b.getLoc()).get(extents[axis])
                        : tensor::DimOp::create(b, read(op.getSource()),
                                                op.getIndex()));
      })
      .Case([&](memref::RankOp op) {
        auto type = cast<MemRefType>(op.getMemref().getType());
        replace(op, Indices(b, b.getLoc()).constant(type.getRank()));
      })
      .Case([&](memref::PrefetchOp op) { replace(op); });
}

void OpPromoter::visitVectorAccess(Operation *op) {
  OpOperand &base = *llvm::find_if(op->getOpOperands(), [](OpOperand &use) {
    return isa<MemRefType>(use.get().getType());
  });
  Value buffer = base.get(), tensor = contents.read(buffer);
  auto shaped = cast<ShapedType>(tensor.getType());
  auto getMap = [&](VectorType type) {
    return AffineMapAttr::get(
        vector::getTransferMinorIdentityMap(shaped, type));
  };
  // Lanes that a mask turns off may lie outside.
  auto getBounds = [&](VectorType type, Value mask) {
    return b.getBoolArrayAttr(SmallVector<bool>(type.getRank(), !mask));
  };
  auto load = [&](auto op, Value mask) -> Value {
    VectorType type = op.getVectorType();
    Value padding =
        arith::ConstantOp::create(b, b.getZeroAttr(type.getElementType()));
    return vector::TransferReadOp::create(b, type, tensor, op.getIndices(),
                                          getMap(type), padding, mask,
                                          getBounds(type, mask));
  };
  auto store = [&](auto op, Value mask) {
    VectorType type = op.getVectorType();
    contents.write(buffer, vector::TransferWriteOp::create(
                               b, op.getValueToStore(), tensor, op.getIndices(),
                               getMap(type), mask, getBounds(type, mask))
                               .getResult());
    replace(op);
  };
  TypeSwitch<Operation *>(op)
      .Case([&](vector::LoadOp op) { replace(op, load(op, nullptr)); })
      .Case([&](vector::MaskedLoadOp op) {
        replace(op,
                arith::SelectOp::create(b, op.getMask(), load(op, op.getMask()),
                                        op.getPassThru())
                    .getResult());
      })
      .Case([&](vector::StoreOp op) { store(op, nullptr); })
      .Case([&](vector::MaskedStoreOp op) { store(op, op.getMask()); })
      .Case<vector::ScatterOp, vector::TransferWriteOp>([&](Operation *) {
        base.set(tensor);
        contents.write(buffer,
                       rebuild(op, op->getOperands(), shaped)->getResult(0));
        replace(op);
      })
      .Default([&](Operation *) { base.set(tensor); });
}

void topos::promoteOp(Operation *op, ImplicitLocOpBuilder &builder,
                      Aliases &aliases, Contents &contents) {
  OpPromoter promoter{builder, aliases, contents};
  auto isPromoted = [&](Value value) { return aliases.isPromoted(value); };
  if (llvm::any_of(op->getResults(), isPromoted))
    return promoter.visitDefinition(op);
  if (llvm::none_of(op->getOperands(), isPromoted))
    return;
  if (isa<linalg::LinalgOp, linalg::SoftmaxOp>(op))
    promoter.visitLinalg(cast<DestinationStyleOpInterface>(op));
  else if (isa<vector::VectorDialect>(op->getDialect()))
    promoter.visitVectorAccess(op);
  else
    promoter.visitAccess(op);
}
