/* Calls an exported model_main with every buffer against a page that faults.

   It reads the arguments from standard input, and writes the buffers that the
   call wrote to standard output. Arguments are read-only, and all else starts
   as NaN, which shows in the results if it is read. */

#define _DEFAULT_SOURCE

#include "check.h"
#include "model.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char *allocateGuarded(size_t bytes, int guardsEnd, int direction) {
  // Wide, because a kernel that strays may stray by a whole row.
  const size_t guard = 1 << 24;
  size_t page = sysconf(_SC_PAGESIZE);
  size_t room = (bytes + page - 1) / page * page;
  char *pages = mmap(NULL, room + 2 * guard, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED);
  pages += guard;
  CHECK(mprotect(pages, room, PROT_READ | PROT_WRITE) == 0);
  memset(pages, 0xFF, room);

  char *data = guardsEnd ? pages + room - bytes : pages;
  if (direction & TOPOS_IN)
    CHECK(fread(data, 1, bytes, stdin) == bytes);
  if (direction == TOPOS_IN)
    CHECK(mprotect(pages, room, PROT_READ) == 0);
  return data;
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  int guardsEnd = strcmp(argv[1], "end") == 0;
  const topos_buffer_info *infos = model_main_buffers;
  void *buffers[model_main_buffer_count];
  for (int i = 0; infos[i].name; ++i)
    buffers[i] = allocateGuarded(infos[i].bytes, guardsEnd, infos[i].direction);

  // The last 64 bytes are room to align it, which an aligned one does not use.
  topos_context context = {.threads = atoi(argv[2])};
  context.workspace_size = model_main_workspace_size(context.threads);
  if (context.workspace_size != 0)
    context.workspace =
        allocateGuarded(context.workspace_size - 64, guardsEnd, TOPOS_OUT);

  CHECK(model_main_call(buffers, &context) == TOPOS_OK);
  for (int i = 0; infos[i].name; ++i)
    if (infos[i].direction & TOPOS_OUT)
      CHECK(fwrite(buffers[i], 1, infos[i].bytes, stdout) == infos[i].bytes);
  return 0;
}
