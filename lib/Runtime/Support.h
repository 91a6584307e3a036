/*===- Support.h - What only the compiler asks of the runtime -----*- C -*-===*/

#ifndef TOPOS_LIB_RUNTIME_SUPPORT_H
#define TOPOS_LIB_RUNTIME_SUPPORT_H

#include "topos/Runtime/Context.h"
#include "topos/Runtime/Program.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The conversions that LLVM calls where the CPU has no instruction for them.
/// An f16 travels in the low bits of a floating-point register, which
/// `float` expresses in any C compiler.
float toposF32ToF16(float value);
float toposF16ToF32(float half);
double toposF16ToF64(float half);

/// One bit by which a CPU announces a feature. On x86-64, `word` is a register
/// (EAX to EDX) of CPUID's answer for `leaf` and `subleaf`. On AArch64 it picks
/// AT_HWCAP or AT_HWCAP2.
typedef struct ToposCpuFeature {
  const char *name;
  uint32_t leaf, subleaf, word, bit;
  /// The bits of XCR0 for the registers that the system must save.
  uint64_t savedState;
} ToposCpuFeature;

bool toposHasCpuFeature(const ToposCpuFeature *feature);

/// The addresses of a buffer that is not empty, and its place in a call.
typedef struct ToposSpan {
  uintptr_t begin, end;
  size_t position;
} ToposSpan;

/// Sorts `spans` by address. Returns one that overlaps the next, or null.
const ToposSpan *toposSortSpans(ToposSpan *spans, size_t count);

/// Returns one of `sorted`, which are disjoint, that overlaps `span`, or null.
const ToposSpan *toposFindOverlap(const ToposSpan *sorted, size_t count,
                                  ToposSpan span);

/// What a function needs of one of its pointers.
typedef struct ToposBufferUse {
  /// The buffer as a message names it.
  const char *name;
  /// Zero if the function ignores the pointer.
  size_t bytes;
  uint32_t alignment;
  bool isWritten;
} ToposBufferUse;

/// Whether no buffer is null or misaligned, and nothing that is written, the
/// context's workspace included, overlaps anything else. If not, the reason is
/// the context's message. `context` may be null.
bool toposCheckBuffers(const ToposBufferUse *uses, size_t count,
                       void *const *buffers, const topos_context *context);

/// A buffer that a checkpoint fills: a parameter, or an optimizer's state.
typedef struct ToposWeight {
  const char *name;
  size_t nameSize;
  /// How much of the name a checkpoint of the model alone leaves out.
  size_t prefixSize;
  /// The element type, as safetensors spells it.
  const char *dtype;
  int64_t buffer;
} ToposWeight;

/// An entry point of an exported model.
typedef struct ToposExport {
  const topos_program *program;
  /// The features that its code may use, up to one with a null name.
  const ToposCpuFeature *features;
  /// What the host passes.
  const ToposBufferUse *buffers;
  int64_t bufferCount;
  /// For each of those: its initial value or null, and its place among the
  /// program's `slotCount` arguments and results.
  const void *const *initialValues;
  const int64_t *slots;
  int64_t slotCount;
  /// For each slot, what the library itself passes there, or null.
  void *const *boundValues;
  /// `NAME_buffers`, and the weights among them, up to one with a null name.
  const topos_buffer_info *table;
  const ToposWeight *weights;
  /// The extents that the host passes, as a message names them.
  const char *const *extentNames;
  int64_t extentCount;
  /// The -1s in the shapes of `table` are its `axisCount` open axes. The first
  /// `sourceCount` are those of arguments, and each is one of the extents.
  const int64_t *sources;
  int64_t sourceCount;
  int64_t axisCount;
} ToposExport;

/// Whether this CPU can run the code. If not, the reason is the context's
/// message.
bool toposCheckCpu(const ToposExport *entry, const topos_context *context);

/// Invokes the program on the host's `buffers`, and on the bound values.
int toposInvokeExport(const ToposExport *entry, void *const *buffers,
                      const topos_context *context);

/// Checks the CPU and the buffers, then invokes the program.
int toposCallExport(const ToposExport *entry, void *const *buffers,
                    const topos_context *context);

/// The same for a function with open axes, which measures its buffers first.
int toposCallWithExtents(const ToposExport *entry, const int64_t *extents,
                         void *const *buffers, const topos_context *context);

/// SIZE_MAX if no call can have these extents.
size_t toposMeasureWorkspace(const ToposExport *entry, const int64_t *extents,
                             int threads);

/// Gives the shape and the size of one buffer. Either pointer may be null.
int toposMeasureBuffer(const ToposExport *entry, const int64_t *extents,
                       int buffer, int64_t *shape, size_t *bytes,
                       const topos_context *context);

int toposInitializeExport(const ToposExport *entry, void *const *buffers);

/// Fills all of the weights from a safetensors file, or none.
int toposLoadExport(const ToposExport *entry, void *const *buffers,
                    const char *path, const topos_context *context);

#ifdef __cplusplus
}
#endif

#endif /* TOPOS_LIB_RUNTIME_SUPPORT_H */
