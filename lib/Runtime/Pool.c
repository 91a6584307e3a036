/*===- Pool.c - The default thread pool -----------------------------------===*\
|*                                                                            *|
|* A call hires workers for as long as it runs, so calls on several threads   *|
|* never wait for each other. It offers each launch to its workers, and does  *|
|* not depend on their coming: it takes over the tasks of one that is late,   *|
|* and then withdraws the offer.                                              *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#include "Cpus.h"
#include "Libc.h"
#include "Processor.h"
#include "Team.h"

/// A lane's state. The hirer moves it to Offered or Retired, and from Offered
/// back to Idle. The worker moves it to Running, and from there to Idle.
enum { kIdle, kOffered, kRunning, kRetired };

/// A waiting thread holds its CPU for this long, then lets others run on it...
static const int64_t kSpinNanoseconds = 50000;
/// ...and a worker goes to sleep after this long.
static const int64_t kAwakeNanoseconds = 1000000;

typedef struct Worker {
  Lane lane;
  /// Whoever sets this owns `started` and `thread`.
  atomic_bool hired;
  bool started;
  pthread_t thread;
  /// Whoever clears this posts `alarm`, unless it is the worker itself.
  atomic_bool asleep;
  sem_t alarm;
} Worker;

/// Exported models that are linked together share this one variable.
struct Pool {
  Worker workers[TOPOS_MAX_THREADS - 1];
  _Alignas(kCacheLine) atomic_int startedCount;
  atomic_bool watchesForks;
} toposPool;

typedef struct Wait {
  unsigned polls;
  int64_t start;
  int64_t elapsed;
} Wait;

/// Passes the time between two looks at a lane.
static void keepWaiting(Wait *wait) {
  pauseProcessor();
  if (++wait->polls % 32 != 0)
    return;
  int64_t now = readClockNanoseconds();
  if (wait->start == 0)
    wait->start = now;
  wait->elapsed = now - wait->start;
  // With more threads than CPUs, the one awaited may need this very CPU.
  bool crowded = atomic_load_explicit(&toposPool.startedCount,
                                      memory_order_relaxed) >= toposCountCpus();
  if (crowded || wait->elapsed > kSpinNanoseconds)
    sched_yield();
}

/// Returns the state that it found.
static int changeState(Lane *lane, int from, int to) {
  atomic_compare_exchange_strong(&lane->state, &from, to);
  return from;
}

static void sleepUnlessTold(Worker *worker) {
  worker->asleep = true;
  if (worker->lane.state != kIdle && atomic_exchange(&worker->asleep, false))
    return;
  while (sem_wait(&worker->alarm) != 0) {
  }
}

/// Follows a fence, so that either this sees the worker asleep or it sees the
/// new state.
static void wake(Worker *worker) {
  if (worker->asleep && atomic_exchange(&worker->asleep, false))
    sem_post(&worker->alarm);
}

static void *runWorker(void *argument) {
  Worker *worker = argument;
  Lane *lane = &worker->lane;
  enterDefaultFloats();
  for (Wait wait = {0, 0, 0};;) {
    // Looking first would fetch the line twice: to read it, and to write it.
    int state = changeState(lane, kOffered, kRunning);
    if (state == kRetired)
      return NULL;
    if (state == kOffered) {
      toposRunLane(lane);
      atomic_store_explicit(&lane->state, kIdle, memory_order_release);
    } else if (wait.elapsed < kAwakeNanoseconds) {
      keepWaiting(&wait);
      continue;
    } else {
      sleepUnlessTold(worker);
    }
    wait = (Wait){0, 0, 0};
  }
}

static Worker *getWorker(Lane *lane) { return (Worker *)lane; }

/// A forked child has none of its parent's threads.
static void forgetWorkers(void) {
  for (int i = 0; i < TOPOS_MAX_THREADS - 1; ++i) {
    toposPool.workers[i].started = false;
    toposPool.workers[i].hired = false;
  }
  toposPool.startedCount = 0;
}

static bool startWorker(Worker *worker) {
  if (!atomic_exchange(&toposPool.watchesForks, true))
    pthread_atfork(NULL, NULL, forgetWorkers);
  worker->lane.state = kIdle;
  worker->asleep = false;
  sem_init(&worker->alarm, 0, 0);

  // Signals sent to the process are for the host's threads.
  static const int ownSignals[] = {SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV};
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof ownSignals / sizeof *ownSignals; ++i)
    sigdelset(&blocked, ownSignals[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  worker->started = !pthread_create(&worker->thread, NULL, runWorker, worker);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  if (!worker->started)
    return false;
  toposUnpinThread(worker->thread);
  ++toposPool.startedCount;
  return true;
}

static bool hire(Worker *worker) {
  return !atomic_exchange_explicit(&worker->hired, true, memory_order_acquire);
}

static void dismiss(Worker *worker) {
  atomic_store_explicit(&worker->hired, false, memory_order_release);
}

void toposHireWorkers(Team *team, int threads) {
  // Calls together get no more workers than CPUs, unless one asks for more.
  int cpus = toposCountCpus();
  int available = (threads > cpus ? threads : cpus) - 1;
  for (int i = 0; i < available && team->size < threads; ++i) {
    Worker *worker = &toposPool.workers[i];
    if (!hire(worker))
      continue;
    if (!worker->started && !startWorker(worker)) {
      dismiss(worker);
      return;
    }
    team->lanes[team->size++] = &worker->lane;
  }
}

void toposDismissWorkers(const Team *team) {
  for (int i = 1; i < team->size; ++i)
    dismiss(getWorker(team->lanes[i]));
}

void toposRunWorkers(const Team *team, int width) {
  // Plain stores, so that all the lines move at once.
  for (int i = 1; i < width; ++i)
    atomic_store_explicit(&team->lanes[i]->state, kOffered,
                          memory_order_release);
  atomic_thread_fence(memory_order_seq_cst);
  for (int i = 1; i < width; ++i)
    wake(getWorker(team->lanes[i]));
  toposRunLane(team->lanes[0]);

  Wait wait = {0, 0, 0};
  for (int i = 1; i < width; ++i) {
    Lane *lane = team->lanes[i];
    if (atomic_load_explicit(&lane->state, memory_order_relaxed) == kOffered)
      changeState(lane, kOffered, kIdle);
    while (atomic_load_explicit(&lane->state, memory_order_acquire) == kRunning)
      keepWaiting(&wait);
  }
}

/// No thread may be left in this code when its library is unloaded.
__attribute__((destructor)) static void retireWorkers(void) {
  for (int i = 0; i < TOPOS_MAX_THREADS - 1 && toposPool.startedCount; ++i) {
    Worker *worker = &toposPool.workers[i];
    if (!hire(worker))
      continue;
    if (worker->started) {
      worker->lane.state = kRetired;
      wake(worker);
      pthread_join(worker->thread, NULL);
      worker->started = false;
      --toposPool.startedCount;
    }
    dismiss(worker);
  }
}
