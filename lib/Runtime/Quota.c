/*===- Quota.c - The CPU time that control groups allow -------------------===*\
|*                                                                            *|
|* The formats are those of cgroups(7) and proc_pid_mountinfo(5).             *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#include "Cpus.h"

#include <limits.h>

enum { kPathBytes = 4096 };

static long getLeast(long a, long b) { return a < b ? a : b; }

/// Whether `list`, which has commas and is consumed, names the CPU controller.
static bool namesCpu(char *list) {
  while (list)
    if (strcmp(strsep(&list, ","), "cpu") == 0)
      return true;
  return false;
}

/// A number in a group's file, or 0 if there is a word there, or no such file.
static long readSetting(const char *group, const char *name, int position) {
  char text[kPathBytes];
  snprintf(text, sizeof text, "%s/%s", group, name);
  FILE *file = fopen(text, "re");
  if (!file)
    return 0;
  char *rest = fgets(text, sizeof text, file);
  fclose(file);
  for (; position > 0; --position)
    strsep(&rest, " ");
  return rest ? strtol(rest, NULL, 10) : 0;
}

static long readGroupQuota(const char *group, bool isV1) {
  long quota = readSetting(group, isV1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
  long period = isV1 ? readSetting(group, "cpu.cfs_period_us", 0)
                     : readSetting(group, "cpu.max", 1);
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : LONG_MAX;
}

/// The least quota of `group` and those above it, if `mount`, a line of
/// mountinfo, shows their hierarchy.
static long readMountedQuota(char *mount, const char *group, bool isV1) {
  char *tail = strstr(mount, " - ");
  if (!tail)
    return LONG_MAX;
  tail += 3;
  const char *type = strsep(&tail, " ");
  strsep(&tail, " ");
  if (strcmp(type, isV1 ? "cgroup" : "cgroup2") != 0 ||
      (isV1 && !namesCpu(strsep(&tail, "\n"))))
    return LONG_MAX;
  for (int skipped = 0; skipped < 3; ++skipped)
    strsep(&mount, " ");
  const char *root = strsep(&mount, " ");
  const char *top = strsep(&mount, " ");
  if (!top)
    return LONG_MAX;

  // A container may have only its own part of the hierarchy mounted.
  size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
  char folder[kPathBytes];
  snprintf(folder, sizeof folder, "%s%s", top,
           strncmp(group, root, hidden) == 0 ? group + hidden : "");
  for (long least = LONG_MAX;;) {
    least = getLeast(least, readGroupQuota(folder, isV1));
    char *last = strrchr(folder, '/');
    if (!last || (size_t)(last - folder) < strlen(top))
      return least;
    *last = '\0';
  }
}

static long readHierarchyQuota(const char *mounts, const char *group,
                               bool isV1) {
  long least = LONG_MAX;
  FILE *file = fopen(mounts, "re");
  if (!file)
    return least;
  char *line = NULL;
  for (size_t size = 0; getline(&line, &size, file) > 0;)
    least = getLeast(least, readMountedQuota(line, group, isV1));
  free(line);
  fclose(file);
  return least;
}

long toposReadCpuQuota(const char *groups, const char *mounts) {
  long least = LONG_MAX;
  FILE *file = fopen(groups, "re");
  if (!file)
    return least;
  for (char line[kPathBytes], *rest; (rest = fgets(line, sizeof line, file));) {
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":");
    const char *group = strsep(&rest, "\n");
    bool isV1 = group && *controllers;
    if (group && (!isV1 || namesCpu(controllers)))
      least = getLeast(least, readHierarchyQuota(mounts, group, isV1));
  }
  fclose(file);
  return least;
}
