/*===- Context.h - What compiled code and its host share ----------*- C -*-===*/

#ifndef TOPOS_RUNTIME_CONTEXT_H
#define TOPOS_RUNTIME_CONTEXT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a compiled function returns. After an error, ignore its results. */
enum {
  TOPOS_OK = 0,
  /* A run-time check failed, such as that of an index. */
  TOPOS_ERROR_CHECK = 1,
  TOPOS_ERROR_OUT_OF_MEMORY = 2,
  /* A buffer is null or misaligned, one that is written overlaps another or the
     workspace, an extent is out of range, or the context is wrong. Nothing
     ran. */
  TOPOS_ERROR_INVALID_CALL = 3,
  /* The code needs instructions that this CPU lacks. Nothing ran. */
  TOPOS_ERROR_UNSUPPORTED_CPU = 4,
  /* A checkpoint cannot be read, or does not fit. No buffer has changed. */
  TOPOS_ERROR_CHECKPOINT = 5
};

/* Any field may be zero, and a null context is one that is all zeros. A call
   writes to the workspace and the message, so give each thread its own. */
typedef struct topos_context {
  /* The most threads that work on a call, counting the caller. Zero is
     TOPOS_NUM_THREADS, or else the CPUs that the process may use. */
  int threads;

  /* Replaces the built-in pool. It must call work(data, i) once for each i from
     0 to count - 1, in any order and on any threads, and return when all have
     returned. `count` is at most `threads`, and `pool` is the field below. */
  void (*parallel_for)(void *pool, void (*work)(void *data, int i), void *data,
                       int count);
  void *pool;

  /* Temporary storage, of any alignment and at least the size that the function
     asks for at this thread count. If null, each call allocates its own. A
     buffer that lies within `workspace_size` of its start is an error. */
  void *workspace;
  size_t workspace_size;

  /* Receives the reason for an error, cut to fit and null-terminated. */
  char *message;
  size_t message_size;
} topos_context;

/* Whether an exported function reads a buffer, writes it, or updates it. */
enum { TOPOS_IN = 1, TOPOS_OUT = 2, TOPOS_IN_OUT = 3 };

typedef struct topos_buffer_info {
  const char *name;
  /* The element type, such as "f32", "bf16", "i32" or "ui8". */
  const char *type;
  /* An extent that each call sets is -1 here, and `bytes` is then 0. */
  const int64_t *shape;
  size_t bytes;
  int rank;
  int direction;
  int is_parameter;
} topos_buffer_info;

#ifdef __cplusplus
}
#endif

#endif /* TOPOS_RUNTIME_CONTEXT_H */
