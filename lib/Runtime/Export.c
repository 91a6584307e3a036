/*===- Export.c - The checks in front of an exported function -------------===*/

#include "Libc.h"
#include "Support.h"
#include "topos/Runtime/Invoke.h"

#include <stdatomic.h>

#if defined(__x86_64__)

#include <cpuid.h>

bool toposHasCpuFeature(const ToposCpuFeature *feature) {
  unsigned words[4] = {0};
  if (feature->savedState != 0) {
    __get_cpuid(1, &words[0], &words[1], &words[2], &words[3]);
    if (!(words[2] & bit_OSXSAVE))
      return false;
    __asm__("xgetbv" : "=a"(words[0]), "=d"(words[3]) : "c"(0));
    if (feature->savedState & ~(uint64_t)words[0])
      return false;
  }
  return __get_cpuid_count(feature->leaf, feature->subleaf, &words[0],
                           &words[1], &words[2], &words[3]) &&
         (words[feature->word] >> feature->bit & 1);
}

#else

bool toposHasCpuFeature(const ToposCpuFeature *feature) {
  return getauxval(feature->word ? AT_HWCAP2 : AT_HWCAP) >> feature->bit & 1;
}

#endif

bool toposCheckCpu(const ToposExport *entry, const topos_context *context) {
  const ToposCpuFeature *features = entry->features;
  // Asking the CPU takes microseconds in a virtual machine, so ask once.
  static _Atomic(const ToposCpuFeature *) present;
  if (atomic_load_explicit(&present, memory_order_relaxed) == features)
    return true;
  for (const ToposCpuFeature *each = features; each->name; ++each) {
    if (toposHasCpuFeature(each))
      continue;
    if (context && context->message)
      snprintf(context->message, context->message_size,
               "the code was compiled for another CPU: this one lacks %s",
               each->name);
    return false;
  }
  present = features;
  return true;
}

int toposInvokeExport(const ToposExport *entry, void *const *buffers,
                      const topos_context *context) {
  void *slots[entry->slotCount + 1];
  for (int64_t i = 0; i < entry->slotCount; ++i)
    slots[i] = entry->boundValues[i];
  for (int64_t i = 0; buffers && i < entry->bufferCount; ++i)
    slots[entry->slots[i]] = buffers[i];
  return topos_invoke(entry->program, slots, context, NULL);
}

int toposCallExport(const ToposExport *entry, void *const *buffers,
                    const topos_context *context) {
  if (!toposCheckCpu(entry, context))
    return TOPOS_ERROR_UNSUPPORTED_CPU;
  if (!toposCheckBuffers(entry->buffers, entry->bufferCount, buffers, context))
    return TOPOS_ERROR_INVALID_CALL;
  return toposInvokeExport(entry, buffers, context);
}

static bool needsInitializing(const ToposExport *entry, int64_t buffer) {
  return entry->initialValues[buffer] && entry->buffers[buffer].bytes != 0;
}

int toposInitializeExport(const ToposExport *entry, void *const *buffers) {
  for (int64_t i = 0; i < entry->bufferCount; ++i)
    if (needsInitializing(entry, i) && (!buffers || !buffers[i]))
      return TOPOS_ERROR_INVALID_CALL;
  for (int64_t i = 0; i < entry->bufferCount; ++i)
    if (needsInitializing(entry, i))
      __builtin_memcpy(buffers[i], entry->initialValues[i],
                       entry->buffers[i].bytes);
  return TOPOS_OK;
}
