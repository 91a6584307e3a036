//===- OutlineLoops.cpp - Gives loops functions of their own --------------===//

#include "Backend/OutlineLoops.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Instructions.h"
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
  MapVector<Value *, Instruction *> standIns;
  auto start = loop.getLoopPreheader()->getTerminator()->getIterator();
  for (Instruction *instruction : getInstructions(loop)) {
    for (Use &use : instruction->operands()) {
      if (!isa<Argument, Instruction>(use) || !loop.isLoopInvariant(use))
        continue;
      Instruction *&standIn = standIns[use];
      if (!standIn)
        standIn = new FreezeInst(use, "", start);
      use.set(standIn);
    }
  }
  Function *outlined = CodeExtractor(loop.getBlocks()).extractCodeRegion(cache);
  for (auto [input, standIn] : standIns) {
    standIn->replaceAllUsesWith(input);
    standIn->eraseFromParent();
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
