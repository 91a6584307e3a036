/*===- Extents.c - An exported function that serves all sizes -------------===*/

#include "Libc.h"
#include "Support.h"
#include "Team.h"
#include "topos/Runtime/Invoke.h"

/// What follows from the extents of one call.
typedef struct Sizes {
  /// Has room for the extent of each open axis.
  int64_t *axes;
  /// Has room for each buffer.
  ToposBufferUse *uses;
  /// The bytes of the temporaries with open axes.
  int64_t reserved;
  /// The bytes that a thread needs for blocks with open axes, and the most that
  /// any number of threads do.
  int64_t scratch;
  size_t allScratch;
} Sizes;

__attribute__((format(printf, 2, 3))) static int
refuseCall(const topos_context *context, const char *pattern, ...) {
  va_list values;
  va_start(values, pattern);
  if (context && context->message)
    vsnprintf(context->message, context->message_size, pattern, values);
  va_end(values);
  return TOPOS_ERROR_INVALID_CALL;
}

/// Writes the shape of `info`, whose open axes take their extents from `axes`.
/// Returns how many those are.
static int fillShape(const topos_buffer_info *info, const int64_t *axes,
                     int64_t *shape) {
  int open = 0;
  for (int axis = 0; axis < info->rank; ++axis)
    shape[axis] = info->shape[axis] < 0 ? axes[open++] : info->shape[axis];
  return open;
}

/// Returns -1 if an extent is negative, or the product overflows.
static int64_t countBytes(const int64_t *shape, int rank, int64_t element) {
  bool isEmpty = false, overflows = false;
  int64_t bytes = element;
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0)
      return -1;
    isEmpty |= shape[axis] == 0;
    overflows |= __builtin_mul_overflow(bytes, shape[axis], &bytes);
  }
  return overflows && !isEmpty ? -1 : bytes;
}

/// Sizes the buffers that are results, or else those that are not.
static int sizeBuffers(const ToposExport *entry, bool areResults, Sizes *sizes,
                       const topos_context *context) {
  const int64_t *axes = sizes->axes + (areResults ? entry->sourceCount : 0);
  for (int64_t i = 0; i < entry->bufferCount; ++i) {
    const topos_buffer_info *info = &entry->table[i];
    if ((info->direction == TOPOS_OUT) != areResults)
      continue;
    ToposBufferUse use = entry->buffers[i];
    topos_dynamic_buffer buffer;
    axes += fillShape(info, axes, buffer.extents);
    // An element is aligned to its size.
    int64_t bytes = countBytes(buffer.extents, info->rank, use.alignment);
    if (bytes < 0)
      return refuseCall(context, "the size of %s overflows at these extents",
                        use.name);
    use.bytes = bytes;
    sizes->uses[i] = use;
  }
  return TOPOS_OK;
}

static int runMeasure(const ToposExport *entry, Sizes *sizes,
                      const topos_context *context) {
  int64_t found[3 + entry->axisCount - entry->sourceCount];
  void *slots[entry->sourceCount + 1];
  for (int64_t i = 0; i < entry->sourceCount; ++i)
    slots[i] = &sizes->axes[i];
  slots[entry->sourceCount] = found;
  topos_context alone = {.threads = 1,
                         .message = context ? context->message : NULL,
                         .message_size = context ? context->message_size : 0};
  int status = topos_invoke(entry->program->measure, slots, &alone, NULL);
  if (status != TOPOS_OK)
    return status;
  if (found[0] < 0 || found[1] < 0)
    return refuseCall(context, "a size overflows at these extents");
  sizes->reserved = found[0];
  sizes->scratch = found[1];
  sizes->allScratch = found[2];
  for (int64_t i = entry->sourceCount; i < entry->axisCount; ++i)
    sizes->axes[i] = found[3 + i - entry->sourceCount];
  return TOPOS_OK;
}

static int measureCall(const ToposExport *entry, const int64_t *extents,
                       Sizes *sizes, const topos_context *context) {
  if (!toposCheckCpu(entry, context))
    return TOPOS_ERROR_UNSUPPORTED_CPU;
  for (int64_t i = 0; i < entry->extentCount; ++i)
    if (extents[i] < 0)
      return refuseCall(context, "the extent %s is %lld, which is negative",
                        entry->extentNames[i], (long long)extents[i]);
  for (int64_t i = 0; i < entry->sourceCount; ++i)
    sizes->axes[i] = extents[entry->sources[i]];
  // The code takes it for granted that its arguments fit in memory.
  int status = sizeBuffers(entry, /*areResults=*/false, sizes, context);
  if (status == TOPOS_OK)
    status = runMeasure(entry, sizes, context);
  if (status == TOPOS_OK)
    status = sizeBuffers(entry, /*areResults=*/true, sizes, context);
  return status;
}

static size_t countWorkspace(const ToposExport *entry, const Sizes *sizes,
                             int threads) {
  size_t fixed = topos_workspace_size(entry->program, threads), total = 0;
  // A size that is not 0 has a line to spare for aligning the workspace.
  if (fixed == 0 && (sizes->reserved != 0 || sizes->scratch != 0))
    fixed = kCacheLine;
  if (__builtin_mul_overflow(sizes->scratch, topos_thread_count(threads),
                             &total) ||
      total > sizes->allScratch)
    total = sizes->allScratch;
  bool overflows = __builtin_add_overflow(total, sizes->reserved, &total) ||
                   __builtin_add_overflow(total, fixed, &total);
  return overflows ? SIZE_MAX : total;
}

size_t toposMeasureWorkspace(const ToposExport *entry, const int64_t *extents,
                             int threads) {
  int64_t axes[entry->axisCount];
  ToposBufferUse uses[entry->bufferCount];
  Sizes sizes = {.axes = axes, .uses = uses};
  if (measureCall(entry, extents, &sizes, NULL) != TOPOS_OK)
    return SIZE_MAX;
  return countWorkspace(entry, &sizes, threads);
}

int toposMeasureBuffer(const ToposExport *entry, const int64_t *extents,
                       int buffer, int64_t *shape, size_t *bytes,
                       const topos_context *context) {
  if (buffer < 0 || buffer >= entry->bufferCount)
    return refuseCall(context, "there is no buffer %d", buffer);
  int64_t axes[entry->axisCount];
  ToposBufferUse uses[entry->bufferCount];
  Sizes sizes = {.axes = axes, .uses = uses};
  int status = measureCall(entry, extents, &sizes, context);
  if (status != TOPOS_OK)
    return status;

  topos_dynamic_buffer skipped;
  const int64_t *next = axes;
  for (int i = 0; i < buffer; ++i)
    next += fillShape(&entry->table[i], next, skipped.extents);
  if (shape)
    fillShape(&entry->table[buffer], next, shape);
  if (bytes)
    *bytes = uses[buffer].bytes;
  return TOPOS_OK;
}

int toposCallWithExtents(const ToposExport *entry, const int64_t *extents,
                         void *const *buffers, const topos_context *context) {
  int64_t axes[entry->axisCount];
  ToposBufferUse uses[entry->bufferCount];
  Sizes sizes = {.axes = axes, .uses = uses};
  int status = measureCall(entry, extents, &sizes, context);
  if (status != TOPOS_OK)
    return status;
  if (context && context->workspace && context->threads >= 0) {
    size_t needed = countWorkspace(entry, &sizes, context->threads);
    if (context->workspace_size < needed)
      return refuseCall(
          context, "workspace_size is below the %zu bytes that the call needs",
          needed);
  }
  if (!toposCheckBuffers(uses, entry->bufferCount, buffers, context))
    return TOPOS_ERROR_INVALID_CALL;

  // An argument with open axes goes with its shape.
  topos_dynamic_buffer described[entry->sourceCount + 1];
  topos_dynamic_buffer *unused = described;
  const int64_t *next = axes;
  void *pointers[entry->bufferCount];
  for (int64_t i = 0; i < entry->bufferCount; ++i) {
    pointers[i] = buffers ? buffers[i] : NULL;
    if (entry->table[i].direction == TOPOS_OUT)
      continue;
    int open = fillShape(&entry->table[i], next, unused->extents);
    if (open == 0)
      continue;
    next += open;
    unused->data = pointers[i];
    pointers[i] = unused++;
  }
  return toposInvokeExport(entry, pointers, context);
}
