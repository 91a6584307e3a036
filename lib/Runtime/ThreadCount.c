/*===- ThreadCount.c - How many threads to use ----------------------------===*/

#include "Libc.h"
#include "Team.h"

static int clampThreads(long threads) {
  if (threads < 1)
    return 1;
  return threads > TOPOS_MAX_THREADS ? TOPOS_MAX_THREADS : (int)threads;
}

static long countAllowedCpus(void) {
  union {
    cpu_set_t set;
    unsigned char bytes[1024];
  } mask = {.bytes = {0}};
  if (sched_getaffinity(0, sizeof mask, &mask.set) != 0)
    return 1;
  long count = 0;
  for (size_t i = 0; i < sizeof mask; ++i)
    count += __builtin_popcount(mask.bytes[i]);
  return count;
}

/// A container's share of CPU time, in CPUs rounded up, or 0 if it has no
/// limit.
static long readCpuQuota(void) {
  FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
  if (!file)
    return 0;
  char line[64];
  char *rest = fgets(line, sizeof line, file);
  fclose(file);
  long quota = rest ? strtol(line, &rest, 10) : 0;
  long period = quota > 0 ? strtol(rest, NULL, 10) : 0;
  return period > 0 ? (quota - 1) / period + 1 : 0;
}

int toposCountCpus(void) {
  static atomic_int known;
  int cpus = atomic_load_explicit(&known, memory_order_relaxed);
  if (cpus == 0) {
    long allowed = countAllowedCpus();
    long quota = readCpuQuota();
    known = cpus = clampThreads(quota > 0 && quota < allowed ? quota : allowed);
  }
  return cpus;
}

int topos_thread_count(int threads) {
  if (threads > 0)
    return clampThreads(threads);
  static atomic_int known;
  threads = atomic_load_explicit(&known, memory_order_relaxed);
  if (threads == 0) {
    const char *setting = getenv("TOPOS_NUM_THREADS");
    long wanted = setting ? strtol(setting, NULL, 10) : 0;
    known = threads = wanted > 0 ? clampThreads(wanted) : toposCountCpus();
  }
  return threads;
}
