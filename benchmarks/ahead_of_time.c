/* Times the step of examples/train_in_c as an exported library and through the
   JIT, in turns and on the same buffers. */

#include "model.h"

#include "topos-c/Execution.h"
#include "topos-c/Registration.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kParameters = 6, kTurns = 10, kSteps = 100, kRuns = kTurns * kSteps };

static double readMilliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e3 * now.tv_sec + 1e-6 * now.tv_nsec;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) -
         (*(const double *)a < *(const double *)b);
}

static double findMedian(double *times) {
  qsort(times, kRuns, sizeof *times, compare);
  return times[kRuns / 2];
}

static ToposFunction compileStep(void) {
  static char source[1 << 14];
  FILE *file = fopen(MODEL_PATH, "r");
  size_t length = file ? fread(source, 1, sizeof source, file) : 0;
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  toposRegisterDialects(registry);
  MlirModule module =
      toposModuleCreateParse(mlirContextCreateWithRegistry(registry, false),
                             mlirStringRefCreate(source, length), NULL, NULL);
  ToposCompileOptions options = {.entry = mlirStringRefCreate("step", 4)};
  return toposFunctionCompile(module, &options, NULL, NULL);
}

int main(void) {
  // The rate stays zero, so that every step does the same work.
  void *buffers[model_step_buffer_count];
  for (int i = 0; i < model_step_buffer_count; ++i) {
    const topos_buffer_info *info = &model_step_buffers[i];
    buffers[i] = memset(aligned_alloc(64, (info->bytes / 64 + 1) * 64),
                        strcmp(info->name, "images") ? 0 : 100, info->bytes);
    for (size_t j = 0; info->is_parameter && j < info->bytes / 4; ++j)
      ((float *)buffers[i])[j] = (float)(rand() % 101 - 50) / 1000;
  }
  topos_context context = {.workspace_size = model_step_workspace_size(0)};
  context.workspace = malloc(context.workspace_size);

  // The JIT has a place, which it ignores, for each result written in place.
  ToposFunction step = compileStep();
  void *all[model_step_buffer_count + kParameters] = {0};
  memcpy(all, buffers, sizeof buffers);
  all[model_step_buffer_count + kParameters - 1] =
      buffers[model_step_buffer_count - 1];

  static double times[2][kRuns];
  for (int turn = 0; turn < 2 * kTurns; ++turn) {
    for (int i = 0; i < kSteps; ++i) {
      double start = readMilliseconds();
      if (turn % 2 ? mlirLogicalResultIsFailure(
                         toposFunctionInvoke(step, all, 0, NULL, NULL))
                   : model_step_call(buffers, &context) != TOPOS_OK) {
        fputs("ahead-of-time: error: a step failed\n", stderr);
        return 1;
      }
      times[turn % 2][turn / 2 * kSteps + i] = readMilliseconds() - start;
    }
  }
  printf("exported: %.3f ms a step\njit: %.3f ms a step\n",
         findMedian(times[0]), findMedian(times[1]));
  return 0;
}
