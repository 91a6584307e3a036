/*===- Team.h - The threads that work on one call -----------------*- C -*-===*/

#ifndef TOPOS_LIB_RUNTIME_TEAM_H
#define TOPOS_LIB_RUNTIME_TEAM_H

#include "topos/Runtime/Invoke.h"

#include <stdatomic.h>
#include <stdint.h>

enum { kCacheLine = 64 };

/// One kernel launch. Its tasks are handed out in chunks of `grain`.
typedef struct Launch {
  topos_task task;
  void *closure;
  int64_t count;
  int64_t grain;
} Launch;

/// One thread's share of a launch. All that the thread needs to begin is on
/// this cache line, since a fork costs about as much as the lines that it
/// moves.
typedef struct Lane {
  /// The chunks that nobody has begun: the first in the low half, and the end
  /// in the high half. The lane's thread takes the first, and others the last.
  _Alignas(kCacheLine) _Atomic uint64_t chunks;
  /// For a worker of the pool, what it is doing.
  _Atomic int state;
  /// The lanes that take part in this launch, and which of them this is.
  int16_t width;
  int16_t position;
  Launch launch;
  const struct Team *team;
} Lane;
_Static_assert(sizeof(Lane) == kCacheLine, "a lane is one cache line");

typedef struct Team {
  /// The first is the caller's.
  _Alignas(kCacheLine) Lane *lanes[TOPOS_MAX_THREADS];
  int size;
  char *scratch;
  int64_t scratchBytes;
} Team;

/// Gives each lane a contiguous range of `count` tasks, the same for the same
/// count, so that a thread finds its data in its own cache. Returns the number
/// of lanes that got any.
int toposShareTasks(Team *team, topos_task task, void *closure, int64_t count);

/// Runs the lane's own tasks, then any that other lanes have not begun.
void toposRunLane(Lane *lane);

/// Adds idle workers of the pool to `team`, up to a size of `threads`. It may
/// get fewer, when other calls hold them or no thread can be started.
void toposHireWorkers(Team *team, int threads);
void toposDismissWorkers(const Team *team);

/// Runs the first `width` lanes of a team of hired workers, and waits for them.
void toposRunWorkers(const Team *team, int width);

#endif /* TOPOS_LIB_RUNTIME_TEAM_H */
