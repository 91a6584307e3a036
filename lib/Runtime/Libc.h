/*===- Libc.h - All that the runtime takes from the C library -----*- C -*-===*\
|*                                                                            *|
|* The copy of the runtime that goes into exported models is built for every  *|
|* target, and a machine has headers only for its own. That copy is built     *|
|* freestanding, against these declarations, which hold on 64-bit Linux with  *|
|* glibc or musl.                                                             *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef TOPOS_LIB_RUNTIME_LIBC_H
#define TOPOS_LIB_RUNTIME_LIBC_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __STDC_HOSTED__

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>

#else

// Opaque types are as large as the largest that a C library makes them.
typedef struct {
  long opaque[16];
} sem_t, sigset_t, cpu_set_t;
typedef unsigned long pthread_t;
typedef struct DIR DIR;
typedef struct FILE FILE;
struct dirent {
  char opaque[19], d_name[256];
};
struct timespec {
  long tv_sec, tv_nsec;
};
enum { CLOCK_MONOTONIC = 1, SIG_SETMASK = 2, AT_HWCAP = 16, AT_HWCAP2 = 26 };
enum { SIGILL = 4, SIGBUS = 7, SIGFPE = 8, SIGSEGV = 11, SIGPROF = 27 };
enum { MADV_HUGEPAGE = 14, SEEK_SET = 0, SEEK_END = 2 };

void *aligned_alloc(size_t, size_t);
void *bsearch(const void *, const void *, size_t, size_t,
              int (*)(const void *, const void *));
int clock_gettime(int, struct timespec *);
int closedir(DIR *);
int fclose(FILE *);
int ferror(FILE *);
char *fgets(char *, int, FILE *);
FILE *fopen(const char *, const char *);
size_t fread(void *, size_t, size_t, FILE *);
void free(void *);
int fseek(FILE *, long, int);
long ftell(FILE *);
unsigned long getauxval(unsigned long);
char *getenv(const char *);
long getline(char **, size_t *, FILE *);
int madvise(void *, size_t, int);
void *malloc(size_t);
void *memchr(const void *, int, size_t);
int memcmp(const void *, const void *, size_t);
DIR *opendir(const char *);
int pthread_atfork(void (*)(void), void (*)(void), void (*)(void));
int pthread_create(pthread_t *, const void *, void *(*)(void *), void *);
int pthread_join(pthread_t, void **);
pthread_t pthread_self(void);
int pthread_setaffinity_np(pthread_t, size_t, const cpu_set_t *);
int pthread_sigmask(int, const sigset_t *, sigset_t *);
void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
struct dirent *readdir(DIR *);
void *realloc(void *, size_t);
int sched_getaffinity(int, size_t, cpu_set_t *);
int sched_yield(void);
int sem_init(sem_t *, int, unsigned);
int sem_post(sem_t *);
int sem_wait(sem_t *);
int sigdelset(sigset_t *, int);
int sigfillset(sigset_t *);
int snprintf(char *, size_t, const char *, ...);
char *strchr(const char *, int);
int strcmp(const char *, const char *);
size_t strlen(const char *);
int strncmp(const char *, const char *, size_t);
char *strrchr(const char *, int);
char *strsep(char **, const char *);
char *strstr(const char *, const char *);
long strtol(const char *, char **, int);
int vsnprintf(char *, size_t, const char *, va_list);

#endif

static inline int64_t readClockNanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

#endif /* TOPOS_LIB_RUNTIME_LIBC_H */
