/*===- Program.h - How generated code and the runtime meet --------*- C -*-===*\
|*                                                                            *|
|* `--topos-to-llvm` turns each public function NAME into a constant          *|
|* `topos_program` whose symbol is "NAME.program". Its code calls only the    *|
|* `topos_rt_` functions below, and libc, libm and libmvec.                   *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef TOPOS_RUNTIME_PROGRAM_H
#define TOPOS_RUNTIME_PROGRAM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The state of one call of a program. Generated code only passes it on.
typedef struct topos_call topos_call;

/// What `buffers` points at for a tensor whose type has a dynamic extent. The
/// caller fills it for an argument. The program fills it for a result, with
/// `data` from `topos_rt_allocate`.
typedef struct topos_dynamic_buffer {
  void *data;
  int64_t extents[16];
} topos_dynamic_buffer;

/// One kernel launch in a profiled program.
typedef struct topos_kernel_info {
  /// Such as "contraction 128x256x784".
  const char *description;
  /// "file:line:column", or empty.
  const char *location;
  /// Floating-point operations in one launch.
  int64_t flops;
} topos_kernel_info;

typedef struct topos_program {
  /// Runs the function, and returns early once `call` has failed.
  ///
  /// `buffers` has one pointer per argument, then one per result. Data is
  /// row-major and aligned to its element; i1 takes a byte, index eight, and a
  /// scalar is passed like a rank-0 tensor. A result marked
  /// `topos.in_place = N` is written over argument N, and its own pointer is
  /// ignored. `CompiledFunction` and exported functions get here only once they
  /// have checked that whatever is written overlaps nothing else.
  ///
  /// `workspace` has `workspace_bytes`; `scratch` is the calling thread's.
  void (*entry)(void **buffers, void *workspace, void *scratch,
                topos_call *call);
  /// Shared by all threads and aligned to 64 bytes, of which it is a multiple.
  int64_t workspace_bytes;
  /// Needed by each thread, likewise aligned and rounded.
  int64_t scratch_bytes;
  /// Zero unless the program was compiled for profiling.
  int64_t kernel_count;
  const topos_kernel_info *kernels;
  /// Null, unless the program is that of an exported function with dynamic
  /// extents. The caller then passes each result as a plain pointer, to as much
  /// room as this program says.
  ///
  /// Its arguments are the dynamic extents of the function's arguments. Its one
  /// result is an array of indices: the bytes for `topos_rt_reserve`, the most
  /// scratch for a task of `topos_rt_run_blocks` and for all tasks of one such
  /// call, each of them -1 if it overflows, then the dynamic extents of the
  /// results that are not written in place. It needs no workspace, and fails if
  /// a check of the extents does.
  const struct topos_program *measure;
} topos_program;

/// One task of a kernel. `scratch` belongs to the thread that runs it.
typedef void (*topos_task)(void *closure, int64_t index, void *scratch);

/// Runs tasks 0 to `count` - 1 in any order on any threads, and waits for them.
/// Neighbouring tasks touch neighbouring data, so a thread should take a range.
void topos_rt_parallel_for(topos_call *call, topos_task task, void *closure,
                           int64_t count);

/// Returns nonzero, having failed the call, if the host wants it to stop.
int topos_rt_poll(topos_call *call);

/// `topos_rt_parallel_for` with a poll after each task. It returns nonzero if
/// the call has failed, and may then have left tasks out.
int topos_rt_parallel_for_polling(topos_call *call, topos_task task,
                                  void *closure, int64_t count);

/// Runs tasks with at least `bytes` of scratch each, whose steps could keep
/// `width` threads busy. Those that would leave threads idle may run in turn.
/// It returns nonzero if the call has failed, and polls if `polls` is nonzero.
int topos_rt_run_blocks(topos_call *call, topos_task task, void *closure,
                        int64_t count, int64_t bytes, int64_t width,
                        int64_t polls);

/// Runs one step of such a task: on all threads if the task runs in turn, and
/// else on this one, whose `scratch` it passes on.
void topos_rt_run_step(topos_call *call, topos_task task, void *closure,
                       int64_t count, void *scratch);

/// Fails the call because a run-time check did not hold. "{}" in `message`
/// stands for `value`.
void topos_rt_fail(topos_call *call, const char *message, int64_t value);
/// The same, with `other` at the end of the message.
void topos_rt_fail_unequal(topos_call *call, const char *message, int64_t value,
                           int64_t other);

/// Asks Linux to let this process use the matrix registers of AMX. Returns
/// nonzero, having failed the call, if it may not.
int topos_rt_request_matrices(topos_call *call);

/// Storage sized at run time, aligned to 64 bytes. Returns null, having failed
/// the call, if `bytes` is negative or cannot be had. What is not released
/// lives until the call's dynamic results have been read.
void *topos_rt_allocate(topos_call *call, int64_t bytes);
void topos_rt_release(topos_call *call, void *storage);

/// The same for the temporaries whose sizes are known on entry, all in one. It
/// is called at most once, and takes them from the workspace if that has room.
void *topos_rt_reserve(topos_call *call, int64_t bytes);

/// Bracket a launch in a profiled program; `kernel` indexes its `kernels`.
void topos_rt_kernel_begin(topos_call *call, int64_t kernel);
void topos_rt_kernel_end(topos_call *call, int64_t kernel);

#ifdef __cplusplus
}
#endif

#endif /* TOPOS_RUNTIME_PROGRAM_H */
