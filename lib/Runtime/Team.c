/*===- Team.c - Sharing a launch's tasks among threads --------------------===*/

#include "Team.h"

#include <stdbool.h>

/// Enough to even out the load, and few enough that taking them costs nothing.
enum { kChunksPerLane = 64 };

int toposShareTasks(Team *team, topos_task task, void *closure, int64_t count) {
  int width = count < team->size ? (int)count : team->size;
  int64_t mostChunks = (int64_t)width * kChunksPerLane;
  int64_t grain = count <= mostChunks ? 1 : (count - 1) / mostChunks + 1;
  uint64_t chunks = grain == 1 ? count : (count - 1) / grain + 1;
  uint64_t first = 0;
  for (int position = 0; position < width; ++position) {
    Lane *lane = team->lanes[position];
    // Rounding up favours the caller, who starts first.
    uint64_t end = (chunks * (position + 1) + width - 1) / width;
    lane->width = (int16_t)width;
    lane->position = (int16_t)position;
    lane->launch = (Launch){task, closure, count, grain};
    lane->team = team;
    atomic_store_explicit(&lane->chunks, end << 32 | first,
                          memory_order_relaxed);
    first = end;
  }
  return width;
}

/// Returns a chunk of `lane` that is now the caller's to run, or -1. Starting
/// and joining the threads orders their memory, so this need not.
static int64_t takeChunk(Lane *lane, bool fromFront) {
  uint64_t chunks = atomic_load_explicit(&lane->chunks, memory_order_relaxed);
  for (;;) {
    uint32_t first = (uint32_t)chunks;
    uint32_t end = chunks >> 32;
    if (first == end)
      return -1;
    uint64_t rest = fromFront ? chunks + 1 : chunks - ((uint64_t)1 << 32);
    if (atomic_compare_exchange_weak_explicit(&lane->chunks, &chunks, rest,
                                              memory_order_relaxed,
                                              memory_order_relaxed))
      return fromFront ? first : end - 1;
  }
}

void toposRunLane(Lane *lane) {
  const Team *team = lane->team;
  const Launch launch = lane->launch;
  const int width = lane->width;
  int position = lane->position;
  void *scratch =
      team->scratch ? team->scratch + position * team->scratchBytes : NULL;

  // With a task each, only the caller looks round, for a worker that is late.
  int visits = launch.count == width && position != 0 ? 1 : width;
  for (int visited = 0; visited < visits; ++visited) {
    Lane *source = team->lanes[position];
    for (int64_t chunk; (chunk = takeChunk(source, visited == 0)) >= 0;) {
      int64_t first = chunk * launch.grain;
      int64_t end = launch.count - first < launch.grain ? launch.count
                                                        : first + launch.grain;
      for (int64_t index = first; index < end; ++index)
        launch.task(launch.closure, index, scratch);
    }
    position = position + 1 == width ? 0 : position + 1;
  }
}
