/*===- Cpus.h - The CPUs that this process may use ----------------*- C -*-===*/

#ifndef TOPOS_LIB_RUNTIME_CPUS_H
#define TOPOS_LIB_RUNTIME_CPUS_H

#include "Libc.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The CPUs that this process may use, by its affinity and its control groups.
int toposCountCpus(void);

/// Linux knows only the affinity of each thread. That of the process is taken
/// to be all that any of its threads, or OpenMP, may run on.
int toposCountAllowedCpus(void);

/// Lets a thread that the caller has started run on all of those.
void toposUnpinThread(pthread_t thread);

/// The least share of CPU time that a control group of the process allows, in
/// CPUs rounded up, or LONG_MAX. The arguments are the paths of the process's
/// `cgroup` and `mountinfo` files.
long toposReadCpuQuota(const char *groups, const char *mounts);

#ifdef __cplusplus
}
#endif

#endif /* TOPOS_LIB_RUNTIME_CPUS_H */
