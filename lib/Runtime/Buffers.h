/*===- Buffers.h - Checking the pointers that a host passes -------*- C -*-===*/

#ifndef TOPOS_LIB_RUNTIME_BUFFERS_H
#define TOPOS_LIB_RUNTIME_BUFFERS_H

#include "topos/Runtime/Context.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}
#endif

#endif /* TOPOS_LIB_RUNTIME_BUFFERS_H */
