/*===- Call.c - One call of a program, and the services it uses -----------===*/

#include "Libc.h"
#include "Processor.h"
#include "Team.h"
#include "topos/Runtime/Invoke.h"

/// The header of storage from `topos_rt_allocate`, in a circular list.
typedef struct Allocation {
  _Alignas(kCacheLine) struct Allocation *previous;
  struct Allocation *next;
} Allocation;

typedef int (*Fork)(topos_call *, topos_task, void *closure, int64_t count);

struct topos_call {
  Team team;
  Lane ownLane;
  Allocation allocations;
  atomic_flag allocationsLocked;
  const topos_context *context;
  int threads;
  bool hasHired;
  atomic_int status;
  topos_kernel_cost *costs;
  char **wholeMessage;
  int (*isInterrupted)(void);
  /// What the context's workspace has beyond the static part and the scratch.
  char *spare;
  size_t spareBytes;
  /// What `topos_rt_reserve` has asked for, and the most that blocks have.
  size_t reservedBytes;
  size_t blockBytes;
  /// Storage of `blockBytes`, if the workspace had no room for them.
  char *blockStorage;
  /// How a step forks. It is null unless blocks run in turn.
  Fork forkStep;
};

/// The "{}" of `message`, or null. One in a location is part of a file's name.
static const char *findPlaceholder(const char *message) {
  const char *placeholder = NULL;
  for (const char *at = message; *at; ++at) {
    if (at[0] == '{' && at[1] == '}' && !placeholder)
      placeholder = at;
    else if (at[0] == ':' && at[1] >= '0' && at[1] <= '9')
      placeholder = NULL;
  }
  return placeholder;
}

/// Like snprintf, with `value` in place of the placeholder.
static size_t format(char *text, size_t size, const char *message,
                     int64_t value) {
  const char *placeholder = findPlaceholder(message);
  if (!placeholder)
    return snprintf(text, size, "%s", message);
  return snprintf(text, size, "%.*s%lld%s", (int)(placeholder - message),
                  message, (long long)value, placeholder + 2);
}

static void report(const topos_context *context, const char *message,
                   int64_t value) {
  if (context->message)
    format(context->message, context->message_size, message, value);
}

/// The first failure is the one that the host hears of.
static void fail(topos_call *call, int status, const char *message,
                 int64_t value) {
  int expected = TOPOS_OK;
  if (!atomic_compare_exchange_strong(&call->status, &expected, status))
    return;
  report(call->context, message, value);
  if (!call->wholeMessage)
    return;
  size_t size = format(NULL, 0, message, value) + 1;
  *call->wholeMessage = malloc(size);
  if (*call->wholeMessage)
    format(*call->wholeMessage, size, message, value);
}

void topos_rt_fail(topos_call *call, const char *message, int64_t value) {
  fail(call, TOPOS_ERROR_CHECK, message, value);
}

void topos_rt_fail_unequal(topos_call *call, const char *message, int64_t value,
                           int64_t other) {
  size_t size = snprintf(NULL, 0, "%s%lld", message, (long long)other) + 1;
  char *whole = malloc(size);
  if (whole)
    snprintf(whole, size, "%s%lld", message, (long long)other);
  topos_rt_fail(call, whole ? whole : message, value);
  free(whole);
}

int topos_rt_request_matrices(topos_call *call) {
  // The permission is that of the whole process, and lasts through a fork.
  static atomic_bool isGranted;
  if (isGranted || (isGranted = requestMatrices()))
    return TOPOS_OK;
  fail(call, TOPOS_ERROR_UNSUPPORTED_CPU,
       "the code uses AMX, which the system refuses to this process, as it "
       "does if a thread's signal stack is too small for those registers",
       0);
  return call->status;
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

static void runLaneForHost(void *team, int position) {
  FloatEnvironment floats = enterDefaultFloats();
  toposRunLane(((Team *)team)->lanes[position]);
  restoreFloats(floats);
}

static void runOnHost(topos_call *call, topos_task task, void *closure,
                      int64_t count) {
  Team *team = &call->team;
  Lane lanes[call->threads];
  for (team->size = 0; team->size < call->threads; ++team->size)
    team->lanes[team->size] = &lanes[team->size];
  int width = toposShareTasks(team, task, closure, count);
  call->context->parallel_for(call->context->pool, runLaneForHost, team, width);
}

void topos_rt_parallel_for(topos_call *call, topos_task task, void *closure,
                           int64_t count) {
  Team *team = &call->team;
  if (count > 1 && call->threads > 1) {
    if (call->context->parallel_for) {
      runOnHost(call, task, closure, count);
      return;
    }
    if (team->size == 1) {
      toposHireWorkers(team, call->threads);
      call->hasHired = true;
    }
    if (team->size > 1) {
      toposRunWorkers(team, toposShareTasks(team, task, closure, count));
      return;
    }
  }
  for (int64_t index = 0; index < count; ++index)
    task(closure, index, team->scratch);
}

//===----------------------------------------------------------------------===//
// Interrupts
//===----------------------------------------------------------------------===//

int topos_rt_poll(topos_call *call) {
  if (call->isInterrupted && call->isInterrupted())
    fail(call, TOPOS_INTERRUPTED, "interrupted", 0);
  return call->status;
}

typedef struct PollingTask {
  topos_call *call;
  pthread_t caller;
  topos_task task;
  void *closure;
} PollingTask;

static void runPollingTask(void *closure, int64_t index, void *scratch) {
  const PollingTask *polling = closure;
  if (polling->call->status != TOPOS_OK)
    return;
  polling->task(polling->closure, index, scratch);
  if (pthread_self() == polling->caller)
    topos_rt_poll(polling->call);
}

int topos_rt_parallel_for_polling(topos_call *call, topos_task task,
                                  void *closure, int64_t count) {
  PollingTask polling = {call, pthread_self(), task, closure};
  topos_rt_parallel_for(call, runPollingTask, &polling, count);
  return call->status;
}

//===----------------------------------------------------------------------===//
// Storage sized at run time
//===----------------------------------------------------------------------===//

/// Large storage is fresh from the kernel on every call. On small pages, the
/// faults would cost many times what a loop spends on filling it.
static void *allocateLines(size_t bytes) {
  const size_t hugePage = (size_t)2 << 20;
  char *storage = aligned_alloc(kCacheLine, bytes);
  if (storage && bytes >= 2 * hugePage) {
    size_t skipped = -(uintptr_t)storage % hugePage;
    madvise(storage + skipped, (bytes - skipped) / hugePage * hugePage,
            MADV_HUGEPAGE);
  }
  return storage;
}

static void lockAllocations(topos_call *call) {
  while (atomic_flag_test_and_set(&call->allocationsLocked))
    sched_yield();
}

void *topos_rt_allocate(topos_call *call, int64_t bytes) {
  if (bytes < 0) {
    fail(
        call, TOPOS_ERROR_OUT_OF_MEMORY,
        "cannot allocate a tensor: an extent is negative or its size overflows",
        0);
    return NULL;
  }
  size_t lines = 1 + ((size_t)bytes + kCacheLine - 1) / kCacheLine;
  Allocation *allocation = allocateLines(lines * kCacheLine);
  if (!allocation) {
    fail(call, TOPOS_ERROR_OUT_OF_MEMORY, "cannot allocate {} bytes", bytes);
    return NULL;
  }
  lockAllocations(call);
  *allocation = (Allocation){&call->allocations, call->allocations.next};
  allocation->previous->next = allocation->next->previous = allocation;
  atomic_flag_clear(&call->allocationsLocked);
  return allocation + 1;
}

void *topos_adopt(void *storage) {
  Allocation *allocation = (Allocation *)storage - 1;
  allocation->previous->next = allocation->next;
  allocation->next->previous = allocation->previous;
  return allocation;
}

void topos_rt_release(topos_call *call, void *storage) {
  if (!storage)
    return;
  lockAllocations(call);
  void *allocation = topos_adopt(storage);
  atomic_flag_clear(&call->allocationsLocked);
  free(allocation);
}

void *topos_rt_reserve(topos_call *call, int64_t bytes) {
  // Nothing reads or writes an empty tensor, so any address will do.
  if (bytes == 0)
    return call;
  bool fits = bytes > 0 && (size_t)bytes <= call->spareBytes;
  void *storage = fits ? call->spare : topos_rt_allocate(call, bytes);
  if (storage)
    call->reservedBytes = (size_t)bytes;
  return storage;
}

//===----------------------------------------------------------------------===//
// Blocks whose number or size is known only at run time
//===----------------------------------------------------------------------===//

/// Room for `count` times `bytes`, or null once the call has failed.
static char *findBlockScratch(topos_call *call, int64_t count, int64_t bytes) {
  int64_t total = 0;
  if (bytes < 0 || __builtin_mul_overflow(bytes, count, &total))
    return topos_rt_allocate(call, -1);
  if ((size_t)total > call->blockBytes) {
    call->blockBytes = total;
    topos_rt_release(call, call->blockStorage);
    call->blockStorage = NULL;
  }
  if (call->reservedBytes + total <= call->spareBytes)
    return call->spare + call->reservedBytes;
  if (!call->blockStorage)
    call->blockStorage = topos_rt_allocate(call, (int64_t)call->blockBytes);
  return call->blockStorage;
}

static int forkWithoutPolls(topos_call *call, topos_task task, void *closure,
                            int64_t count) {
  topos_rt_parallel_for(call, task, closure, count);
  return TOPOS_OK;
}

int topos_rt_run_blocks(topos_call *call, topos_task task, void *closure,
                        int64_t count, int64_t bytes, int64_t width,
                        int64_t polls) {
  Team *team = &call->team;
  char *usualScratch = team->scratch;
  int64_t usualBytes = team->scratchBytes;
  // Only as many threads take part as there are tasks.
  int64_t lanes = count < call->threads ? count : call->threads;
  if (count != 0 && (bytes < 0 || bytes > usualBytes)) {
    char *grown = findBlockScratch(call, lanes, bytes);
    if (!grown)
      return call->status;
    team->scratch = grown;
    team->scratchBytes = bytes;
  }

  // Forks cost time and the caches' contents, so they must double the threads.
  int64_t left = count % call->threads;
  int64_t sideBySide =
      2 * left <= width && 2 * left <= call->threads ? count - left : count;
  Fork forkTasks = polls ? topos_rt_parallel_for_polling : forkWithoutPolls;
  forkTasks(call, task, closure, sideBySide);

  // A step needs no more scratch than the program has for each thread.
  char *scratch = team->scratch;
  team->scratch = usualScratch;
  team->scratchBytes = usualBytes;
  call->forkStep = forkTasks;
  for (int64_t index = sideBySide; index < count && !call->status; ++index)
    task(closure, index, scratch);
  call->forkStep = NULL;
  return call->status;
}

void topos_rt_run_step(topos_call *call, topos_task task, void *closure,
                       int64_t count, void *scratch) {
  if (call->forkStep) {
    call->forkStep(call, task, closure, count);
    return;
  }
  for (int64_t index = 0; index < count; ++index)
    task(closure, index, scratch);
}

//===----------------------------------------------------------------------===//
// Profiling
//===----------------------------------------------------------------------===//

void topos_rt_kernel_begin(topos_call *call, int64_t kernel) {
  if (call->costs)
    call->costs[kernel].nanoseconds -= readClockNanoseconds();
}

void topos_rt_kernel_end(topos_call *call, int64_t kernel) {
  if (!call->costs)
    return;
  call->costs[kernel].nanoseconds += readClockNanoseconds();
  ++call->costs[kernel].launches;
}

//===----------------------------------------------------------------------===//
// Invocation
//===----------------------------------------------------------------------===//

size_t topos_workspace_size(const topos_program *program, int threads) {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(program->scratch_bytes,
                             topos_thread_count(threads), &bytes) ||
      __builtin_add_overflow(bytes, program->workspace_bytes, &bytes))
    return SIZE_MAX;
  // One more line leaves room to align whatever the host gives.
  return bytes == 0 ? 0 : (size_t)bytes + kCacheLine;
}

static void run(topos_call *call, const topos_program *program,
                void *const *buffers, char *workspace, size_t size) {
  size_t skipped = -(uintptr_t)workspace % kCacheLine;
  size_t used = skipped + program->workspace_bytes +
                (program->scratch_bytes * call->threads);
  call->spareBytes = size > used ? size - used : 0;
  call->spare = size > used ? workspace + used : NULL;
  if (workspace)
    workspace += skipped;
  call->team.lanes[0] = &call->ownLane;
  call->team.size = 1;
  call->team.scratch = workspace ? workspace + program->workspace_bytes : NULL;
  call->team.scratchBytes = program->scratch_bytes;

  FloatEnvironment floats = enterDefaultFloats();
  program->entry((void **)buffers, workspace, call->team.scratch, call);
  restoreFloats(floats);
  if (call->hasHired)
    toposDismissWorkers(&call->team);
}

int topos_invoke(const topos_program *program, void *const *buffers,
                 const topos_context *context, const topos_observer *observer) {
  static const topos_context defaults;
  if (!context)
    context = &defaults;
  if (context->threads < 0) {
    report(context, "the thread count is {}, which is negative",
           context->threads);
    return TOPOS_ERROR_INVALID_CALL;
  }

  int threads = topos_thread_count(context->threads);
  size_t size = topos_workspace_size(program, threads);
  int64_t reportedSize = size > INT64_MAX ? INT64_MAX : (int64_t)size;
  if (context->workspace && context->workspace_size < size) {
    report(context, "workspace_size is below the {} bytes that the call needs",
           reportedSize);
    return TOPOS_ERROR_INVALID_CALL;
  }
  void *ownWorkspace = NULL;
  if (!context->workspace && size != 0 &&
      (size == SIZE_MAX || !(ownWorkspace = allocateLines(size)))) {
    report(context, "cannot allocate a workspace of {} bytes", reportedSize);
    return TOPOS_ERROR_OUT_OF_MEMORY;
  }

  // Field by field: clearing the whole team would double the cost of a call.
  topos_call call;
  call.allocations = (Allocation){&call.allocations, &call.allocations};
  atomic_flag_clear_explicit(&call.allocationsLocked, memory_order_relaxed);
  call.context = context;
  call.threads = threads;
  call.hasHired = false;
  atomic_init(&call.status, TOPOS_OK);
  call.costs = observer ? observer->costs : NULL;
  call.wholeMessage = observer ? observer->whole_message : NULL;
  call.isInterrupted = observer ? observer->is_interrupted : NULL;
  call.reservedBytes = call.blockBytes = 0;
  call.blockStorage = NULL;
  call.forkStep = NULL;

  if (context->workspace)
    run(&call, program, buffers, context->workspace, context->workspace_size);
  else
    run(&call, program, buffers, ownWorkspace, size);
  if (observer && observer->reserved)
    *observer->reserved = call.reservedBytes + call.blockBytes;
  if (call.status == TOPOS_OK && observer && observer->read_results)
    observer->read_results(observer->data);
  while (call.allocations.next != &call.allocations)
    topos_rt_release(&call, call.allocations.next + 1);
  free(ownWorkspace);
  return call.status;
}
