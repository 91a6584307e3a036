/*===- Execution.h - Compiling and calling from C -----------------*- C -*-===*\
|*                                                                            *|
|* A function that can fail takes a callback, which may be null. On failure   *|
|* it is called once, with the reason and `userData`.                         *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef TOPOS_C_EXECUTION_H
#define TOPOS_C_EXECUTION_H

#include "mlir-c/IR.h"
#include "mlir-c/Support.h"

#ifdef __cplusplus
extern "C" {
#endif

/// A function as machine code. It needs neither its module nor its context any
/// more, and any number of threads may invoke it at once.
typedef struct ToposFunction {
  void *ptr;
} ToposFunction;

/// The type of an argument or a result. A scalar has rank 0.
typedef struct ToposBufferType {
  /// Such as "f32", "bf16", "i32" or "ui8". An `index` is "i64".
  MlirStringRef elementType;
  intptr_t rank;
  const int64_t *shape;
  /// The size of a buffer. Ignored in a type that the caller gives.
  size_t bytes;
} ToposBufferType;

/// All zeros gives the defaults.
typedef struct ToposCompileOptions {
  /// Empty is `main`, or the only public function.
  MlirStringRef entry;
  /// An LLVM CPU name. Empty is this machine's.
  MlirStringRef cpu;
  /// Whether to give the interpreter's bits rather than the fastest code.
  bool exact;
  /// None, or one per argument, on which a generic function is specialized.
  intptr_t numArgumentTypes;
  const ToposBufferType *argumentTypes;
} ToposCompileOptions;

/// Like `mlirModuleCreateParse`, but it also refuses text that nests deeply
/// enough to overflow the stack, and damaged bytecode, which it reads in a
/// child process first. Returns null on failure.
MLIR_CAPI_EXPORTED MlirModule toposModuleCreateParse(MlirContext context,
                                                     MlirStringRef source,
                                                     MlirStringCallback onError,
                                                     void *userData);

/// Compiles one function, expanding its derivative requests, and leaves
/// `module` as it was. The context needs `toposRegisterDialects`. `options` may
/// be null. Returns null on failure, as when an extent is known only at run
/// time.
MLIR_CAPI_EXPORTED ToposFunction
toposFunctionCompile(MlirModule module, const ToposCompileOptions *options,
                     MlirStringCallback onError, void *userData);

static inline bool toposFunctionIsNull(ToposFunction function) {
  return !function.ptr;
}

MLIR_CAPI_EXPORTED void toposFunctionDestroy(ToposFunction function);

/// The signature. The type at a position that does not exist is all zeros. What
/// these return lives as long as the function.
MLIR_CAPI_EXPORTED intptr_t
toposFunctionGetNumArguments(ToposFunction function);
MLIR_CAPI_EXPORTED intptr_t toposFunctionGetNumResults(ToposFunction function);
MLIR_CAPI_EXPORTED ToposBufferType
toposFunctionGetArgumentType(ToposFunction function, intptr_t position);
MLIR_CAPI_EXPORTED ToposBufferType
toposFunctionGetResultType(ToposFunction function, intptr_t position);

/// The name in an argument's `topos.parameter`, with null data if it has none.
MLIR_CAPI_EXPORTED MlirStringRef
toposFunctionGetParameterName(ToposFunction function, intptr_t position);

/// The argument that a result is written over, or -1.
MLIR_CAPI_EXPORTED intptr_t
toposFunctionGetInPlaceArgument(ToposFunction function, intptr_t position);

/// Calls the function with one pointer per argument, then one per result, each
/// to row-major data aligned to its element. That of an in-place result is
/// ignored, as is that of an empty buffer. Fails before anything runs if a
/// buffer is null or misaligned, or if one that is written overlaps another.
/// Zero `threads` is TOPOS_NUM_THREADS, or else the CPUs that the process may
/// use.
MLIR_CAPI_EXPORTED MlirLogicalResult
toposFunctionInvoke(ToposFunction function, void *const *buffers, int threads,
                    MlirStringCallback onError, void *userData);

#ifdef __cplusplus
}
#endif

#endif /* TOPOS_C_EXECUTION_H */
