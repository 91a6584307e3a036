//===- Emitters.h - From a nest to loops over vectors -----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_EMITTERS_H
#define TOPOS_LIB_CODEGEN_EMIT_EMITTERS_H

#include "Codegen/Emit/Evaluator.h"

namespace topos::kernel {

/// Each follows the schedule of `nest`, which for the first has `products`.
void emitContraction(KernelFrame &frame, NestOp nest);
void emitMap(KernelFrame &frame, NestOp nest);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_EMITTERS_H
