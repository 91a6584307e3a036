/*===- Processor.h - What differs between instruction sets --------*- C -*-===*/

#ifndef TOPOS_LIB_RUNTIME_PROCESSOR_H
#define TOPOS_LIB_RUNTIME_PROCESSOR_H

#include <stdbool.h>
#include <stdint.h>

// `enterDefaultFloats` selects rounding to nearest, subnormals and no traps. It
// returns the earlier state, flags included, for `restoreFloats`. These do what
// fegetenv and fesetenv do, in a twentieth of the time.

#if defined(__x86_64__)

typedef uint32_t FloatEnvironment;

static inline void restoreFloats(FloatEnvironment state) {
  __asm__ volatile("ldmxcsr %0" : : "m"(state) : "memory");
}

static inline FloatEnvironment enterDefaultFloats(void) {
  const FloatEnvironment standard = 0x1F80;
  const FloatEnvironment flags = 0x3F;
  FloatEnvironment state = 0;
  __asm__ volatile("stmxcsr %0" : "=m"(state) : : "memory");
  if ((state & ~flags) != standard)
    restoreFloats(standard);
  return state;
}

static inline void pauseProcessor(void) { __asm__ volatile("pause"); }

/// Calls `arch_prctl(ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA)`, which not every
/// C library wraps.
static inline bool requestMatrices(void) {
  long result = 158;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(0x1023L), "S"(18L)
                   : "rcx", "r11", "memory");
  return result == 0;
}

#elif defined(__aarch64__)

typedef struct {
  uint64_t control, status;
} FloatEnvironment;

static inline void restoreFloats(FloatEnvironment state) {
  if (state.control != 0)
    __asm__ volatile("msr fpcr, %0" : : "r"(state.control) : "memory");
  __asm__ volatile("msr fpsr, %0" : : "r"(state.status) : "memory");
}

static inline FloatEnvironment enterDefaultFloats(void) {
  FloatEnvironment state = {0, 0};
  __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr"
                   : "=r"(state.control), "=r"(state.status)
                   :
                   : "memory");
  if (state.control != 0)
    __asm__ volatile("msr fpcr, xzr" : : : "memory");
  return state;
}

static inline void pauseProcessor(void) { __asm__ volatile("isb"); }

static inline bool requestMatrices(void) { return false; }

#else

#include <fenv.h>

typedef fenv_t FloatEnvironment;

static inline void restoreFloats(FloatEnvironment state) { fesetenv(&state); }

static inline FloatEnvironment enterDefaultFloats(void) {
  FloatEnvironment state;
  fegetenv(&state);
  fesetenv(FE_DFL_ENV);
  return state;
}

static inline void pauseProcessor(void) {}

static inline bool requestMatrices(void) { return false; }

#endif

#endif /* TOPOS_LIB_RUNTIME_PROCESSOR_H */
