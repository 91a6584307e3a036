/* An assertion that holds whatever NDEBUG says. */

#ifndef TOPOS_TEST_EMBEDDING_CHECK_H
#define TOPOS_TEST_EMBEDDING_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                       \
  do {                                                                         \
    if (!(condition)) {                                                        \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);  \
      exit(1);                                                                 \
    }                                                                          \
  } while (0)

#endif /* TOPOS_TEST_EMBEDDING_CHECK_H */
