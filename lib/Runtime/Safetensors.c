/*===- Safetensors.c - Checkpoints, with only the C library ---------------===*\
|*                                                                            *|
|* A file has 8 bytes with the size of its header, the header as JSON, and    *|
|* then the data. lib/Tensor/Safetensors.cpp writes it, and the ties in it.   *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#include "Safetensors.h"

/// The second is the format's own limit.
enum { kLengthBytes = 8, kLongestHeader = 100000000 };

int toposRefuseCheckpoint(const ToposCheckpoint *checkpoint, const char *reason,
                          ...) {
  const topos_context *context = checkpoint->context;
  if (!context || !context->message)
    return TOPOS_ERROR_CHECKPOINT;
  char text[1024];
  va_list arguments;
  va_start(arguments, reason);
  vsnprintf(text, sizeof text, reason, arguments);
  va_end(arguments);
  // Names come from the file, and must not command a terminal.
  for (char *c = text; *c; ++c)
    if ((unsigned char)*c < ' ' || *c == '\x7F')
      *c = '?';
  snprintf(context->message, context->message_size, "cannot load '%s': %s",
           checkpoint->path, text);
  return TOPOS_ERROR_CHECKPOINT;
}

int toposLackMemoryFor(const ToposCheckpoint *checkpoint, size_t bytes) {
  toposRefuseCheckpoint(checkpoint, "there is no memory for %zu bytes", bytes);
  return TOPOS_ERROR_OUT_OF_MEMORY;
}

static int readBytes(const ToposCheckpoint *checkpoint, int64_t offset,
                     void *bytes, size_t count) {
  FILE *file = checkpoint->file;
  if (fseek(file, offset, SEEK_SET) != 0)
    return toposRefuseCheckpoint(checkpoint, "%m");
  if (fread(bytes, 1, count, file) == count)
    return TOPOS_OK;
  return ferror(file) ? toposRefuseCheckpoint(checkpoint, "%m")
                      : toposRefuseCheckpoint(checkpoint, "it is truncated");
}

int toposReadEntry(const ToposCheckpoint *checkpoint, const ToposEntry *entry,
                   void *elements) {
  return readBytes(checkpoint,
                   kLengthBytes + checkpoint->headerSize + entry->begin,
                   elements, entry->end - entry->begin);
}

static int readHeader(ToposCheckpoint *checkpoint) {
  unsigned char start[kLengthBytes + 1];
  int status = readBytes(checkpoint, 0, start, sizeof start);
  if (status != TOPOS_OK)
    return status;
  uint64_t size = 0;
  for (int i = 0; i < kLengthBytes; ++i)
    size |= (uint64_t)start[i] << 8 * i;
  if (size == 0 || size > kLongestHeader ||
      !strchr("{ \t\r\n", start[kLengthBytes]))
    return toposRefuseCheckpoint(checkpoint, "it is not a safetensors file");

  if (fseek(checkpoint->file, 0, SEEK_END) != 0)
    return toposRefuseCheckpoint(checkpoint, "%m");
  checkpoint->headerSize = (int64_t)size;
  checkpoint->dataSize =
      ftell(checkpoint->file) - kLengthBytes - checkpoint->headerSize;
  if (checkpoint->dataSize < 0)
    return toposRefuseCheckpoint(checkpoint, "it is truncated in its header");
  checkpoint->header = malloc(size);
  if (!checkpoint->header)
    return toposLackMemoryFor(checkpoint, size);
  return readBytes(checkpoint, kLengthBytes, checkpoint->header, size);
}

static int appendEntry(ToposCheckpoint *checkpoint, ToposEntry entry) {
  if (checkpoint->entryCount == checkpoint->capacity) {
    size_t capacity = 2 * checkpoint->capacity + 16;
    ToposEntry *grown = realloc(checkpoint->entries, capacity * sizeof entry);
    if (!grown)
      return toposLackMemoryFor(checkpoint, capacity * sizeof entry);
    checkpoint->entries = grown;
    checkpoint->capacity = capacity;
  }
  checkpoint->entries[checkpoint->entryCount++] = entry;
  return TOPOS_OK;
}

/// Returns whether the entry is whole.
static bool parseEntry(ToposJson *json, ToposEntry *entry) {
  size_t offsetCount = 0;
  ToposText key;
  for (size_t i = 0; toposNextJsonMember(json, i, &key); ++i) {
    if (toposIsText(key, "dtype")) {
      entry->dtype = toposReadJsonString(json);
    } else if (toposIsText(key, "shape")) {
      entry->shape = *json;
      for (size_t axis = 0; toposNextJsonElement(json, axis); ++axis)
        toposReadJsonCount(json);
    } else if (toposIsText(key, "data_offsets")) {
      for (size_t j = 0; toposNextJsonElement(json, j); ++j, ++offsetCount)
        *(j == 0 ? &entry->begin : &entry->end) = toposReadJsonCount(json);
    } else {
      toposSkipJsonValue(json);
    }
  }
  return !json->hasFailed && entry->dtype.data && entry->shape.next &&
         offsetCount == 2 && entry->begin <= entry->end;
}

static void parseMetadata(ToposJson *json, ToposJson *ties) {
  // Some writers leave a null here.
  if (toposPeekJson(json) != '{') {
    toposSkipJsonValue(json);
    return;
  }
  ToposText key;
  for (size_t i = 0; toposNextJsonMember(json, i, &key); ++i) {
    if (toposIsText(key, "topos.ties"))
      *ties = toposEnterJsonString(json);
    else
      toposSkipJsonValue(json);
  }
}

static int parseHeader(ToposCheckpoint *checkpoint, ToposJson *ties) {
  char *header = checkpoint->header;
  ToposJson json = {header, header + checkpoint->headerSize, false};
  ToposText name;
  for (size_t i = 0; toposNextJsonMember(&json, i, &name); ++i) {
    if (toposIsText(name, "__metadata__")) {
      parseMetadata(&json, ties);
      continue;
    }
    ToposEntry entry = {.name = name};
    if (!parseEntry(&json, &entry))
      return toposRefuseCheckpoint(
          checkpoint,
          "it is damaged: the entry '%.*s' needs a dtype, a shape and two "
          "offsets in order",
          TOPOS_SHOW(name));
    int status = appendEntry(checkpoint, entry);
    if (status != TOPOS_OK)
      return status;
  }
  if (!toposFinishJson(&json))
    return toposRefuseCheckpoint(
        checkpoint, "it is damaged: the header is not JSON at byte %td",
        kLengthBytes + (json.next - header));
  return TOPOS_OK;
}

static void sortEntries(ToposCheckpoint *checkpoint,
                        int (*compare)(const void *, const void *)) {
  if (checkpoint->entries)
    qsort(checkpoint->entries, checkpoint->entryCount, sizeof(ToposEntry),
          compare);
}

static int compareOffsets(const void *lhs, const void *rhs) {
  const ToposEntry *a = lhs, *b = rhs;
  int64_t order = a->begin != b->begin ? a->begin - b->begin : a->end - b->end;
  return (order > 0) - (order < 0);
}

static int compareNames(const void *lhs, const void *rhs) {
  const ToposEntry *a = lhs, *b = rhs;
  return toposCompareTexts(a->name, b->name);
}

/// The entries tile the data, so damage to an offset or the length shows here.
static int checkTiling(ToposCheckpoint *checkpoint) {
  sortEntries(checkpoint, compareOffsets);
  int64_t covered = 0;
  for (size_t i = 0; i < checkpoint->entryCount; ++i) {
    const ToposEntry *entry = &checkpoint->entries[i];
    if (entry->begin != covered)
      return toposRefuseCheckpoint(
          checkpoint,
          "it is damaged: the entry '%.*s' overlaps another, or follows a gap",
          TOPOS_SHOW(entry->name));
    covered = entry->end;
  }
  if (covered == checkpoint->dataSize)
    return TOPOS_OK;
  return toposRefuseCheckpoint(
      checkpoint,
      "it is %s: the entries take %lld bytes, but the data has %lld",
      covered > checkpoint->dataSize ? "truncated" : "damaged",
      (long long)covered, (long long)checkpoint->dataSize);
}

static int indexNames(ToposCheckpoint *checkpoint) {
  sortEntries(checkpoint, compareNames);
  const ToposEntry *entries = checkpoint->entries;
  for (size_t i = 1; i < checkpoint->entryCount; ++i)
    if (compareNames(&entries[i - 1], &entries[i]) == 0)
      return toposRefuseCheckpoint(
          checkpoint, "the name '%.*s' is ambiguous: two entries have it",
          TOPOS_SHOW(entries[i].name));
  return TOPOS_OK;
}

static const ToposEntry *findAmong(const ToposEntry *sorted, size_t count,
                                   ToposText name) {
  ToposEntry key = {.name = name};
  return count ? bsearch(&key, sorted, count, sizeof key, compareNames) : NULL;
}

const ToposEntry *toposFindEntry(const ToposCheckpoint *checkpoint,
                                 ToposText name) {
  return findAmong(checkpoint->entries, checkpoint->entryCount, name);
}

/// `ties` maps each further name of a weight to the one that it is stored
/// under.
static int addTies(ToposCheckpoint *checkpoint, ToposJson *ties) {
  size_t storedCount = checkpoint->entryCount;
  ToposText name;
  for (size_t i = 0; toposNextJsonMember(ties, i, &name); ++i) {
    ToposText storedName = toposReadJsonString(ties);
    // Another program may have untied the two, and kept the metadata.
    if (ties->hasFailed || findAmong(checkpoint->entries, storedCount, name))
      continue;
    const ToposEntry *stored =
        findAmong(checkpoint->entries, storedCount, storedName);
    if (!stored)
      return toposRefuseCheckpoint(checkpoint,
                                   "'%.*s' is tied to '%.*s', which is missing",
                                   TOPOS_SHOW(name), TOPOS_SHOW(storedName));
    ToposEntry entry = *stored;
    entry.name = name;
    int status = appendEntry(checkpoint, entry);
    if (status != TOPOS_OK)
      return status;
  }
  if (!toposFinishJson(ties))
    return toposRefuseCheckpoint(
        checkpoint,
        "it is damaged: the metadata topos.ties does not map names to names");
  return indexNames(checkpoint);
}

int toposOpenCheckpoint(ToposCheckpoint *checkpoint) {
  checkpoint->file = fopen(checkpoint->path, "re");
  if (!checkpoint->file)
    return toposRefuseCheckpoint(checkpoint, "%m");
  ToposJson ties = {0};
  int status = readHeader(checkpoint);
  if (status == TOPOS_OK)
    status = parseHeader(checkpoint, &ties);
  if (status == TOPOS_OK)
    status = checkTiling(checkpoint);
  if (status == TOPOS_OK)
    status = indexNames(checkpoint);
  if (status == TOPOS_OK && ties.next)
    status = addTies(checkpoint, &ties);
  return status;
}

void toposCloseCheckpoint(ToposCheckpoint *checkpoint) {
  if (checkpoint->file)
    fclose(checkpoint->file);
  free(checkpoint->header);
  free(checkpoint->entries);
}
