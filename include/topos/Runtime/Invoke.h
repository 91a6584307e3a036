/*===- Invoke.h - Running a program -------------------------------*- C -*-===*/

#ifndef TOPOS_RUNTIME_INVOKE_H
#define TOPOS_RUNTIME_INVOKE_H

#include "topos/Runtime/Context.h"
#include "topos/Runtime/Program.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A larger thread count is taken as this.
enum { TOPOS_MAX_THREADS = 256 };

/// What `topos_invoke` returns for a call that its observer stopped.
enum { TOPOS_INTERRUPTED = -1 };

typedef struct topos_kernel_cost {
  int64_t launches;
  int64_t nanoseconds;
} topos_kernel_cost;

/// What a caller may see of a call beyond its buffers. Any field may be null.
typedef struct topos_observer {
  /// One per kernel of the program, which the call adds to.
  topos_kernel_cost *costs;
  /// Runs after a call that succeeded, while its dynamic results are alive.
  void (*read_results)(void *data);
  void *data;
  /// If the program fails, receives its message uncut, for the caller to free.
  char **whole_message;
  /// Asked on the calling thread at each poll. Nonzero stops the call.
  int (*is_interrupted)(void);
  /// Receives the bytes of temporaries that depend on the extents. A workspace
  /// that is larger by that and 64 holds them, and else the call allocates
  /// them.
  size_t *reserved;
} topos_observer;

/// The number of threads that a context's `threads` stands for.
int topos_thread_count(int threads);

/// The size of a context's workspace, or SIZE_MAX if it is beyond counting.
size_t topos_workspace_size(const topos_program *program, int threads);

/// Within `read_results`, keeps the data of a dynamic result beyond the call.
/// Returns the pointer to give to `free`.
void *topos_adopt(void *data);

/// Runs `program` in the default floating-point environment, and returns
/// TOPOS_OK or an error code. `context` and `observer` may be null.
int topos_invoke(const topos_program *program, void *const *buffers,
                 const topos_context *context, const topos_observer *observer);

#ifdef __cplusplus
}
#endif

#endif /* TOPOS_RUNTIME_INVOKE_H */
