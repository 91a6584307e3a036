/*===- Buffers.c - Checking the pointers that a host passes ---------------===*\
|*                                                                            *|
|* Every call pays for this. Only the written buffers are sorted, and each of *|
|* the others is looked up among them.                                        *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#include "Libc.h"
#include "Support.h"

const ToposSpan *toposSortSpans(ToposSpan *spans, size_t count) {
  // Shell's sort, since qsort may allocate, and is slow on a few elements.
  size_t gap = 1;
  while (gap < count / 9)
    gap = 3 * gap + 1;
  for (; gap != 0; gap /= 3) {
    for (size_t i = gap; i < count; ++i) {
      ToposSpan moved = spans[i];
      size_t hole = i;
      for (; hole >= gap && spans[hole - gap].begin > moved.begin; hole -= gap)
        spans[hole] = spans[hole - gap];
      spans[hole] = moved;
    }
  }
  for (size_t i = 1; i < count; ++i)
    if (spans[i].begin < spans[i - 1].end)
      return &spans[i - 1];
  return NULL;
}

const ToposSpan *toposFindOverlap(const ToposSpan *sorted, size_t count,
                                  ToposSpan span) {
  for (size_t low = 0, high = count; low < high;) {
    size_t middle = (low + high) / 2;
    if (sorted[middle].end <= span.begin)
      low = middle + 1;
    else if (span.end <= sorted[middle].begin)
      high = middle;
    else
      return &sorted[middle];
  }
  return NULL;
}

static ToposSpan getSpan(const void *data, size_t bytes, size_t position) {
  ToposSpan span = {(uintptr_t)data, 0, position};
  if (__builtin_add_overflow(span.begin, bytes, &span.end))
    span.end = UINTPTR_MAX;
  return span;
}

static bool refuseBuffer(const topos_context *context, const char *name,
                         const char *problem, const char *other) {
  if (context && context->message)
    snprintf(context->message, context->message_size, "%s %s%s", name, problem,
             other);
  return false;
}

bool toposCheckBuffers(const ToposBufferUse *uses, size_t count,
                       void *const *buffers, const topos_context *context) {
  // The written ones gather at the front, and the others at the back.
  ToposSpan spans[count + 1];
  size_t written = 0;
  size_t firstRead = count + 1;
  for (size_t i = 0; i < count; ++i) {
    const ToposBufferUse *use = &uses[i];
    if (use->bytes == 0)
      continue;
    if (!buffers || !buffers[i])
      return refuseBuffer(context, use->name, "is null", "");
    if ((uintptr_t)buffers[i] & (use->alignment - 1))
      return refuseBuffer(context, use->name, "is not aligned to its element",
                          "");
    spans[use->isWritten ? written++ : --firstRead] =
        getSpan(buffers[i], use->bytes, i);
  }
  if (context && context->workspace && context->workspace_size != 0)
    spans[written++] =
        getSpan(context->workspace, context->workspace_size, count);

  const ToposSpan *one = toposSortSpans(spans, written);
  const ToposSpan *other = one ? one + 1 : NULL;
  for (size_t i = firstRead; i <= count && !one; ++i) {
    other = &spans[i];
    one = toposFindOverlap(spans, written, *other);
  }
  if (!one)
    return true;

  bool isInOrder = one->position < other->position;
  size_t earlier = (isInOrder ? one : other)->position;
  size_t later = (isInOrder ? other : one)->position;
  return refuseBuffer(context,
                      later == count ? "the workspace" : uses[later].name,
                      "overlaps ", uses[earlier].name);
}
