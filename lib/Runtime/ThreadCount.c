/*===- ThreadCount.c - How many threads to use ----------------------------===*/

#include "Cpus.h"
#include "topos/Runtime/Invoke.h"

#include <stdatomic.h>

static atomic_int knownCpus;
static atomic_int knownThreads;

/// A forked child may be given CPUs of its own before its first call.
static void forgetCounts(void) { knownCpus = knownThreads = 0; }

static int clampThreads(long threads) {
  if (threads < 1)
    return 1;
  return threads > TOPOS_MAX_THREADS ? TOPOS_MAX_THREADS : (int)threads;
}

int toposCountCpus(void) {
  int cpus = atomic_load_explicit(&knownCpus, memory_order_relaxed);
  if (cpus != 0)
    return cpus;
  static atomic_bool watchesForks;
  if (!atomic_exchange(&watchesForks, true))
    pthread_atfork(NULL, NULL, forgetCounts);
  long allowed = toposCountAllowedCpus();
  long quota = toposReadCpuQuota("/proc/self/cgroup", "/proc/self/mountinfo");
  return knownCpus = clampThreads(quota < allowed ? quota : allowed);
}

int topos_thread_count(int threads) {
  if (threads > 0)
    return clampThreads(threads);
  threads = atomic_load_explicit(&knownThreads, memory_order_relaxed);
  if (threads != 0)
    return threads;
  const char *setting = getenv("TOPOS_NUM_THREADS");
  long wanted = setting ? strtol(setting, NULL, 10) : 0;
  return knownThreads = wanted > 0 ? clampThreads(wanted) : toposCountCpus();
}
