/* A C program that uses two exported libraries of model.mlir together. */

#include "check.h"
#include "first.h"
#include "second.h"

#include <dirent.h>
#include <pthread.h>
#include <string.h>

enum { kSide = 256, kElements = kSide * kSide, kThreads = 3 };

typedef int Cube(const float *, float *, const topos_context *);

static void checkCube(Cube *cube, float value, const topos_context *context) {
  float *x = malloc(2 * sizeof(float) * kElements);
  float *y = x + kElements;
  for (int i = 0; i < kElements; ++i)
    x[i] = value;
  CHECK(cube(x, y, context) == TOPOS_OK);
  for (int i = 0; i < kElements; ++i)
    CHECK(y[i] == kElements * value * value * value);
  free(x);
}

static int countThreads(void) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent *task; (task = readdir(tasks));)
    count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

static void runBackwards(void *launches, void (*work)(void *, int), void *data,
                         int count) {
  CHECK(count <= kThreads);
  ++*(int *)launches;
  while (count-- > 0)
    work(data, count);
}

static void testThreadsOfTheHost(void) {
  int launches = 0;
  topos_context context = {
      .threads = kThreads, .parallel_for = runBackwards, .pool = &launches};
  checkCube(first_cube, 2, &context);
  CHECK(launches > 0);
  CHECK(countThreads() == 1);
}

static void testModelsShareOnePool(void) {
  topos_context context = {.threads = kThreads};
  checkCube(first_cube, 1, &context);
  checkCube(second_cube, 2, &context);
  CHECK(countThreads() == kThreads);
  checkCube(second_cube, 3, NULL);
}

static void *callRepeatedly(void *value) {
  topos_context context = {.threads = 2};
  context.workspace_size = first_cube_workspace_size(context.threads);
  context.workspace = malloc(context.workspace_size);
  for (int round = 0; round < 50; ++round)
    checkCube(first_cube, *(float *)value, &context);
  free(context.workspace);
  return NULL;
}

static void testTwoCallersAtOnce(void) {
  float values[] = {2, 3};
  pthread_t other;
  CHECK(pthread_create(&other, NULL, callRepeatedly, &values[0]) == 0);
  callRepeatedly(&values[1]);
  pthread_join(other, NULL);
}

static void testTableAndErrors(void) {
  CHECK(first_lookup_buffer_count == 4 && !first_lookup_buffers[4].name);
  const topos_buffer_info *info = first_lookup_buffers;
  CHECK(info[0].direction == TOPOS_IN_OUT && info[0].is_parameter);
  CHECK(!strcmp(info[1].name, "embedding.table") && info[1].bytes == 48);
  CHECK(info[1].rank == 2 && info[1].shape[0] == 4 && info[1].shape[1] == 3);
  CHECK(!strcmp(info[2].type, "i32") && info[2].direction == TOPOS_IN);
  CHECK(info[3].rank == 0 && info[3].direction == TOPOS_OUT);
  CHECK(!info[2].is_parameter && !info[3].is_parameter);

  float total[6];
  float table[12];
  int32_t rows[] = {3, 1};
  float sum = 0;
  void *buffers[] = {total, table, rows, &sum};
  CHECK(first_lookup_init(buffers) == TOPOS_OK);
  CHECK(total[5] == 100 && table[11] == 11 && rows[0] == 3);
  CHECK(first_lookup_call(buffers, NULL) == TOPOS_OK);
  const float expected[] = {109, 110, 111, 103, 104, 105};
  CHECK(!memcmp(total, expected, sizeof total) && sum == 642);

  char message[100];
  topos_context context = {.message = message, .message_size = sizeof message};
  rows[1] = -19;
  CHECK(first_lookup(total, table, rows, &sum, &context) == TOPOS_ERROR_CHECK);
  CHECK(strstr(message, "-19") && !memcmp(total, expected, sizeof total));
  CHECK(first_lookup(total, NULL, rows, &sum, &context) ==
        TOPOS_ERROR_INVALID_CALL);
  CHECK(strstr(message, "embedding.table"));
  CHECK(first_lookup_init(NULL) == TOPOS_ERROR_INVALID_CALL);
}

static void testBuffersThatOverlap(void) {
  char message[100];
  topos_context context = {.message = message, .message_size = sizeof message};
  float all[19] = {0};
  float *total = all, *table = all + 6, *sum = all + 18;
  int32_t rows[] = {0, 0};
  CHECK(first_lookup(total, table, rows, sum, &context) == TOPOS_OK);
  CHECK(first_lookup(total, table, (int32_t *)table, sum, NULL) == TOPOS_OK);

  enum { kRefused = TOPOS_ERROR_INVALID_CALL };
  CHECK(first_lookup(total, table, rows, sum - 1, &context) == kRefused);
  CHECK(!strcmp(message, "'result1' overlaps 'embedding.table'"));
  CHECK(first_lookup(total + 1, table, rows, sum, &context) == kRefused);
  CHECK(!strcmp(message, "'embedding.table' overlaps 'total'"));
  CHECK(first_lookup(total, table, rows, total, NULL) == kRefused);
  void *misaligned[] = {total, table, (char *)rows + 1, sum};
  CHECK(first_lookup_call(misaligned, &context) == kRefused);
  CHECK(!strcmp(message, "'arg2' is not aligned to its element"));

  context.workspace = rows;
  context.workspace_size = sizeof rows;
  CHECK(first_lookup(total, table, rows, sum, &context) == kRefused);
  CHECK(!strcmp(message, "the workspace overlaps 'arg2'"));
}

int main(void) {
  testThreadsOfTheHost();
  testModelsShareOnePool();
  testTwoCallersAtOnce();
  testTableAndErrors();
  testBuffersThatOverlap();
  return 0;
}
