// Stands in for AMX and for the runtime, so that any CPU can run code for AMX.
// A register is a pointer here. Each function follows the description of its
// instruction in Intel's manual, and takes the operands of LLVM's intrinsic.

#include "topos/Runtime/Program.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { kRows = 16, kRowBytes = 64, kLoadedInTurn = 16 };

typedef union {
  float sums[kRows][kRowBytes / 4];
  uint16_t halves[kRows][kRowBytes / 2];
} Tile;

static bool isGranted;
static const char *scratchBegin, *scratchEnd;

static void require(bool condition) {
  if (!condition)
    abort();
}

static void checkAccess(int16_t rows, int16_t bytes, const char *base,
                        int64_t stride) {
  require(isGranted && rows == kRows && bytes == kRowBytes);
  require(base >= scratchBegin &&
          base + ((rows - 1) * stride) + bytes <= scratchEnd);
}

static float widen(uint16_t half) {
  union {
    uint32_t bits;
    float value;
  } wide = {(uint32_t)half << 16};
  return wide.value;
}

Tile *tilezero(int16_t rows, int16_t bytes) {
  require(isGranted && rows == kRows && bytes == kRowBytes);
  return calloc(1, sizeof(Tile));
}

Tile *tileloadd64(int16_t rows, int16_t bytes, const char *base,
                  int64_t stride) {
  static Tile tiles[kLoadedInTurn];
  static unsigned next;
  checkAccess(rows, bytes, base, stride);
  Tile *tile = &tiles[next++ % kLoadedInTurn];
  for (int row = 0; row < rows; ++row)
    memcpy(tile->halves[row], base + (row * stride), bytes);
  return tile;
}

void tilestored64(int16_t rows, int16_t bytes, char *base, int64_t stride,
                  Tile *tile) {
  checkAccess(rows, bytes, base, stride);
  for (int row = 0; row < rows; ++row)
    memcpy(base + (row * stride), tile->sums[row], bytes);
  free(tile);
}

Tile *tdpbf16ps(int16_t rows, int16_t columnBytes, int16_t depthBytes, Tile *c,
                const Tile *a, const Tile *b) {
  for (int m = 0; m < rows; ++m)
    for (int k = 0; k < depthBytes / 4; ++k)
      for (int n = 0; n < columnBytes / 4; ++n)
        for (int half = 0; half < 2; ++half)
          c->sums[m][n] += widen(a->halves[m][(2 * k) + half]) *
                           widen(b->halves[k][(2 * n) + half]);
  return c;
}

int topos_rt_request_matrices(topos_call *call) {
  (void)call;
  isGranted = true;
  return 0;
}

void topos_rt_parallel_for(topos_call *call, topos_task task, void *closure,
                           int64_t count) {
  for (int64_t index = 0; index < count; ++index)
    task(closure, index, call);
}

/// The scratch is all NaN at first, and doubles as the call.
void run(const topos_program *program, void **buffers) {
  char *workspace = aligned_alloc(kRowBytes, program->workspace_bytes);
  char *scratch = aligned_alloc(kRowBytes, program->scratch_bytes);
  memset(scratch, -1, program->scratch_bytes);
  scratchBegin = scratch;
  scratchEnd = scratch + program->scratch_bytes;
  program->entry(buffers, workspace, scratch, (topos_call *)scratch);
  free(scratch);
  free(workspace);
}
