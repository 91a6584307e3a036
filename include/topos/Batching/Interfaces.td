//===- Interfaces.td - What batching asks of an op ---------*- tablegen -*-===//

#ifndef TOPOS_BATCHING_INTERFACES_TD
#define TOPOS_BATCHING_INTERFACES_TD

include "mlir/IR/Interfaces.td"

def BatchableOpInterface : OpInterface<"BatchableOpInterface"> {
  let cppNamespace = "::topos";
  let description = [{
    The batching rule of an op, for `topos.vmap`. It is asked only about an op
    that uses a value which differs among the entries of the batch.
  }];
  let methods = [
    InterfaceMethod<[{
        Builds ops that do this op's work for all entries, and sets each result.
        A rule may fail if it has built nothing. The op then runs in a loop, once
        for each entry, as an op without a rule does.
      }],
      "::llvm::LogicalResult", "batch", (ins "::topos::Batcher &":$batcher)>
  ];
}

#endif // TOPOS_BATCHING_INTERFACES_TD
