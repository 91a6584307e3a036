/*===- Safetensors.h - Checkpoints, with only the C library -------*- C -*-===*\
|*                                                                            *|
|* A function that returns an int returns TOPOS_OK, or an error whose reason  *|
|* it has written to the context's message.                                   *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef TOPOS_LIB_RUNTIME_SAFETENSORS_H
#define TOPOS_LIB_RUNTIME_SAFETENSORS_H

#include "Json.h"
#include "topos/Runtime/Context.h"

/// The arguments of "%.*s" for a text, which is cut so that a reason fits.
#define TOPOS_SHOW(text)                                                       \
  (int)((text).size < 200 ? (text).size : 200), (text).data

typedef struct ToposEntry {
  ToposText name, dtype;
  /// A valid array of counts.
  ToposJson shape;
  /// Where the elements lie in the data, which follows the header.
  int64_t begin, end;
} ToposEntry;

typedef struct ToposCheckpoint {
  const char *path;
  /// May be null.
  const topos_context *context;
  FILE *file;
  char *header;
  int64_t headerSize, dataSize;
  /// In the order of their names. A tied weight has one for each name.
  ToposEntry *entries;
  size_t entryCount, capacity;
} ToposCheckpoint;

/// Reads and checks the header. Only the path and the context may be set, and
/// the checkpoint must be closed whether or not this fails.
int toposOpenCheckpoint(ToposCheckpoint *checkpoint);
void toposCloseCheckpoint(ToposCheckpoint *checkpoint);

/// Returns null if there is none.
const ToposEntry *toposFindEntry(const ToposCheckpoint *checkpoint,
                                 ToposText name);

int toposReadEntry(const ToposCheckpoint *checkpoint, const ToposEntry *entry,
                   void *elements);

/// Reports `reason`, a format for printf, and returns TOPOS_ERROR_CHECKPOINT.
__attribute__((format(printf, 2, 3))) int
toposRefuseCheckpoint(const ToposCheckpoint *checkpoint, const char *reason,
                      ...);

/// Reports a failure to allocate, and returns TOPOS_ERROR_OUT_OF_MEMORY.
int toposLackMemoryFor(const ToposCheckpoint *checkpoint, size_t bytes);

#endif /* TOPOS_LIB_RUNTIME_SAFETENSORS_H */
