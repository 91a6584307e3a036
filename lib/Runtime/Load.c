/*===- Load.c - Filling an exported function's weights from a checkpoint --===*/

#include "Safetensors.h"
#include "Support.h"

typedef struct Load {
  ToposCheckpoint checkpoint;
  const ToposExport *function;
  void *const *buffers;
  /// Whether the entries lack the name of the model's argument.
  bool hasShortNames;
} Load;

static const topos_buffer_info *getInfo(const Load *load,
                                        const ToposWeight *weight) {
  return &load->function->table[weight->buffer];
}

/// The first weight after `previous`, or of all, that the host wants. A null
/// pointer declines a part of an optimizer's state.
static const ToposWeight *nextWanted(const Load *load,
                                     const ToposWeight *previous) {
  const ToposWeight *weight = previous ? previous + 1 : load->function->weights;
  while (weight->name && !load->buffers[weight->buffer] &&
         !getInfo(load, weight)->is_parameter)
    ++weight;
  return weight->name ? weight : NULL;
}

static ToposText getEntryName(const ToposWeight *weight, bool isShort) {
  size_t skipped = isShort ? weight->prefixSize : 0;
  return (ToposText){weight->name + skipped, weight->nameSize - skipped};
}

static const ToposEntry *findWeight(const Load *load, const ToposWeight *weight,
                                    bool isShort) {
  return toposFindEntry(&load->checkpoint, getEntryName(weight, isShort));
}

/// All weights are named in one way, so that none comes from another model.
static int chooseNames(Load *load) {
  size_t missingFull = 0, missingShort = 0;
  const ToposWeight *disputed = NULL;
  for (const ToposWeight *each = NULL; (each = nextWanted(load, each));) {
    const ToposEntry *full = findWeight(load, each, false);
    const ToposEntry *brief = findWeight(load, each, true);
    missingFull += !full;
    missingShort += !brief;
    if (!disputed && full && brief && full->begin != brief->begin)
      disputed = each;
  }
  load->hasShortNames = missingShort < missingFull;
  if (!disputed || missingFull != 0 || missingShort != 0)
    return TOPOS_OK;
  return toposRefuseCheckpoint(
      &load->checkpoint,
      "the names are ambiguous: both '%.*s' and '%.*s' fit one parameter",
      TOPOS_SHOW(getEntryName(disputed, false)),
      TOPOS_SHOW(getEntryName(disputed, true)));
}

/// What follows the first dot, or nothing.
static ToposText dropFirstPart(ToposText name) {
  const char *end = name.data + name.size;
  const char *dot = memchr(name.data, '.', name.size);
  return dot ? (ToposText){dot + 1, end - dot - 1} : (ToposText){end, 0};
}

/// Says why an entry that the user may have meant is not taken.
static int refuseMissing(const Load *load, const ToposWeight *weight) {
  const ToposCheckpoint *checkpoint = &load->checkpoint;
  ToposText name = getEntryName(weight, load->hasShortNames);
  ToposText rest = dropFirstPart(name);
  bool isParameter = getInfo(load, weight)->is_parameter;
  bool mayBeMisnamed = rest.size != 0 && !load->hasShortNames;
  if (mayBeMisnamed && isParameter && weight->prefixSize == 0 &&
      toposFindEntry(checkpoint, rest))
    return toposRefuseCheckpoint(
        checkpoint,
        "the entry '%.*s' is missing, and '%.*s' is ambiguous, as it does not "
        "say which argument it is for",
        TOPOS_SHOW(name), TOPOS_SHOW(rest));
  for (size_t i = 0; mayBeMisnamed && i < checkpoint->entryCount; ++i) {
    ToposText other = checkpoint->entries[i].name;
    if (toposCompareTexts(dropFirstPart(other), rest) == 0)
      return toposRefuseCheckpoint(
          checkpoint,
          "the entry '%.*s' is missing, and '%.*s' is for an argument of "
          "another name",
          TOPOS_SHOW(name), TOPOS_SHOW(other));
  }
  return toposRefuseCheckpoint(
      checkpoint, "the entry '%.*s' is missing%s", TOPOS_SHOW(name),
      isParameter ? ""
                  : "; to load only the model, pass null pointers for the "
                    "optimizer's state");
}

/// The text of a shape, cut to fit.
typedef struct Extents {
  char text[256];
  size_t size;
} Extents;

static void appendExtent(Extents *extents, int64_t extent) {
  if (extents->size < sizeof extents->text)
    extents->size += snprintf(extents->text + extents->size,
                              sizeof extents->text - extents->size, "%s%lld",
                              extents->size ? ", " : "", (long long)extent);
}

static int checkWeight(const Load *load, const ToposWeight *weight) {
  const ToposEntry *entry = findWeight(load, weight, load->hasShortNames);
  if (!entry)
    return refuseMissing(load, weight);

  const topos_buffer_info *info = getInfo(load, weight);
  size_t rank = 0, wantedRank = info->rank;
  bool fits = toposIsText(entry->dtype, weight->dtype);
  Extents found = {0}, wanted = {0};
  for (ToposJson shape = entry->shape; toposNextJsonElement(&shape, rank);
       ++rank) {
    int64_t extent = toposReadJsonCount(&shape);
    fits = fits && rank < wantedRank && extent == info->shape[rank];
    appendExtent(&found, extent);
  }
  if (!fits || rank != wantedRank) {
    for (size_t axis = 0; axis < wantedRank; ++axis)
      appendExtent(&wanted, info->shape[axis]);
    return toposRefuseCheckpoint(
        &load->checkpoint, "the entry '%.*s' is %.*s [%s], not %s [%s]",
        TOPOS_SHOW(entry->name), TOPOS_SHOW(entry->dtype), found.text,
        weight->dtype, wanted.text);
  }
  size_t bytes = entry->end - entry->begin;
  if (bytes != info->bytes)
    return toposRefuseCheckpoint(&load->checkpoint,
                                 "it is damaged: the entry '%.*s' has %zu "
                                 "bytes, but its shape needs %zu",
                                 TOPOS_SHOW(entry->name), bytes, info->bytes);
  return TOPOS_OK;
}

static int readWeights(const Load *load, char *staged) {
  for (const ToposWeight *each = NULL; (each = nextWanted(load, each));) {
    int status = toposReadEntry(
        &load->checkpoint, findWeight(load, each, load->hasShortNames), staged);
    if (status != TOPOS_OK)
      return status;
    staged += getInfo(load, each)->bytes;
  }
  return TOPOS_OK;
}

static void writeWeights(const Load *load, const char *staged) {
  for (const ToposWeight *each = NULL; (each = nextWanted(load, each));) {
    char *buffer = load->buffers[each->buffer];
    size_t bytes = getInfo(load, each)->bytes;
    // Compiled code relies on a boolean being 0 or 1.
    if (strcmp(each->dtype, "BOOL") == 0)
      for (size_t i = 0; i < bytes; ++i)
        buffer[i] = staged[i] != 0;
    else if (bytes != 0)
      __builtin_memcpy(buffer, staged, bytes);
    staged += bytes;
  }
}

static int loadWeights(Load *load) {
  int status = chooseNames(load);
  size_t bytes = 0;
  for (const ToposWeight *each = NULL;
       status == TOPOS_OK && (each = nextWanted(load, each));) {
    status = checkWeight(load, each);
    bytes += getInfo(load, each)->bytes;
  }
  if (status != TOPOS_OK || bytes == 0)
    return status;

  // A read can fail at any byte, so no buffer is written before the last.
  char *staged = malloc(bytes);
  if (!staged)
    return toposLackMemoryFor(&load->checkpoint, bytes);
  status = readWeights(load, staged);
  if (status == TOPOS_OK)
    writeWeights(load, staged);
  free(staged);
  return status;
}

static int refuseNull(const topos_context *context, const char *subject) {
  if (context && context->message)
    snprintf(context->message, context->message_size, "%s is null", subject);
  return TOPOS_ERROR_INVALID_CALL;
}

int toposLoadExport(const ToposExport *entry, void *const *buffers,
                    const char *path, const topos_context *context) {
  if (!buffers || !path)
    return refuseNull(context, path ? "the array of buffers" : "the path");
  Load load = {.checkpoint = {.path = path, .context = context},
               .function = entry,
               .buffers = buffers};
  for (const ToposWeight *each = NULL; (each = nextWanted(&load, each));)
    if (!buffers[each->buffer] && getInfo(&load, each)->bytes != 0)
      return refuseNull(context, entry->buffers[each->buffer].name);

  int status = toposOpenCheckpoint(&load.checkpoint);
  if (status == TOPOS_OK)
    status = loadWeights(&load);
  toposCloseCheckpoint(&load.checkpoint);
  return status;
}
