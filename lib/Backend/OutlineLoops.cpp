//===- OutlineLoops.cpp - Gives loops functions of their own --------------===//

#include "Backend/OutlineLoops.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/IPO/MergeFunctions.h"
#include "llvm/Transforms/Utils/CodeExtractor.h"

#include <memory>

using namespace llvm;

static SmallVector<Instruction *> getInstructions(Loop &loop) {
  SmallVector<Instruction *> instructions;
  for (BasicBlock *block : loop.blocks())
    append_range(instructions, make_pointer_range(*block));
  return instructions;
}

static Function *outline(Loop &loop, const CodeExtractorAnalysisCache &cache) {
  // Addresses become arguments, so loops that differ only in those are equal.
  bool changed = false;
  for (Instruction *instruction : getInstructions(loop))
    if (isa<GetElementPtrInst>(instruction) &&
        loop.hasLoopInvariantOperands(instruction))
      loop.makeLoopInvariant(instruction, changed);

  // The extractor visits all uses of each input, so it is given stand-ins.
  DenseMap<Value *, Value *> standIns;
  SmallVector<FreezeInst *> placeholders;
  BasicBlock *outside = loop.getLoopPreheader();
  BasicBlock *inside = outside->splitBasicBlock(outside->getTerminator());
  IRBuilder<> before(outside->getTerminator()), within(inside->getTerminator());
  auto createStandIn = [&](Value *input) -> Value * {
    Type *type = input->getType();
    // With AVX-512, LLVM cannot pass some vectors of i1 to a function.
    if (type->isVectorTy() && type->isIntOrIntVectorTy(1))
      return within.CreateTrunc(
          before.CreateZExt(input, type->getWithNewBitWidth(8)), type);
    return placeholders.emplace_back(before.Insert(new FreezeInst(input)));
  };
  for (Instruction *instruction : getInstructions(loop)) {
    for (Use &use : instruction->operands()) {
      if (!isa<Argument, Instruction>(use) || !loop.isLoopInvariant(use))
        continue;
      Value *&standIn = standIns[use];
      if (!standIn)
        standIn = createStandIn(use);
      use.set(standIn);
    }
  }
  SmallVector<BasicBlock *> blocks = {inside};
  append_range(blocks, loop.blocks());
  Function *outlined = CodeExtractor(blocks).extractCodeRegion(cache);
  for (FreezeInst *placeholder : placeholders) {
    placeholder->replaceAllUsesWith(placeholder->getOperand(0));
    placeholder->eraseFromParent();
  }
  return outlined;
}

void topos::outlineLoops(Function &function) {
  // The cache lists the allocas to search for each loop, and none can sink.
  std::unique_ptr<Function> empty(
      Function::Create(function.getFunctionType(), Function::ExternalLinkage));
  CodeExtractorAnalysisCache cache(*empty);

  size_t total = function.getInstructionCount();
  LoopInfo loops{DominatorTree(function)};
  SmallVector<Function *> outlined;
  // Moving most of the function would gain nothing.
  for (Loop *loop : loops)
    if (loop->getLoopPreheader() && getInstructions(*loop).size() < total / 2)
      if (Function *callee = outline(*loop, cache))
        outlined.push_back(callee);
  MergeFunctionsPass::runOnFunctions(outlined);
}
