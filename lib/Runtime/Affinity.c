/*===- Affinity.c - Where the process's threads may run -------------------===*/

#include "Cpus.h"

#if __STDC_HOSTED__
#include <dlfcn.h>
#include <link.h>
#endif

enum { kMaskWords = 128, kBitsPerWord = 64 };

typedef union CpuMask {
  cpu_set_t set;
  uint64_t words[kMaskWords];
} CpuMask;

static void addCpusOfThread(CpuMask *mask, int thread) {
  CpuMask own = {.words = {0}};
  if (sched_getaffinity(thread, sizeof own, &own.set) == 0)
    for (int i = 0; i < kMaskWords; ++i)
      mask->words[i] |= own.words[i];
}

#if __STDC_HOSTED__

static int findLibgomp(struct dl_phdr_info *object, size_t size, void *path) {
  if (!strstr(object->dlpi_name, "/libgomp"))
    return 0;
  *(const char **)path = object->dlpi_name;
  return 1;
}

/// With OMP_PROC_BIND, GNU's OpenMP pins the thread that loads it, which may be
/// the only one. Its places then hold what the process was given. Wheels bring
/// private copies of it, under names of their own.
static void addCpusOfOpenMp(CpuMask *mask) {
  const char *path = NULL;
  dl_iterate_phdr(findLibgomp, (void *)&path);
  void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!library)
    return;
  int (*countPlaces)(void) = dlsym(library, "omp_get_num_places");
  int (*countCpus)(int) = dlsym(library, "omp_get_place_num_procs");
  void (*listCpus)(int, int *) = dlsym(library, "omp_get_place_proc_ids");
  for (int place = 0; countPlaces && place < countPlaces(); ++place) {
    int count = countCpus(place);
    int cpus[count + 1];
    listCpus(place, cpus);
    for (int i = 0; i < count && cpus[i] < kMaskWords * kBitsPerWord; ++i)
      mask->words[cpus[i] / kBitsPerWord] |= 1ULL << cpus[i] % kBitsPerWord;
  }
  dlclose(library);
}

#else

/// An exported model does without the dynamic loader.
static void addCpusOfOpenMp(CpuMask *mask) {}

#endif

static CpuMask getProcessMask(void) {
  CpuMask mask = {.words = {0}};
  addCpusOfThread(&mask, 0);
  addCpusOfOpenMp(&mask);
  DIR *threads = opendir("/proc/self/task");
  if (!threads)
    return mask;
  for (const struct dirent *entry; (entry = readdir(threads));)
    addCpusOfThread(&mask, (int)strtol(entry->d_name, NULL, 10));
  closedir(threads);
  return mask;
}

int toposCountAllowedCpus(void) {
  CpuMask mask = getProcessMask();
  int count = 0;
  for (int i = 0; i < kMaskWords; ++i)
    count += __builtin_popcountll(mask.words[i]);
  return count;
}

void toposUnpinThread(pthread_t thread) {
  CpuMask mask = getProcessMask();
  pthread_setaffinity_np(thread, sizeof mask, &mask.set);
}
