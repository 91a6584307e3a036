// The native code that kernels.mlir declares.

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#ifndef FACTOR
#define FACTOR 2
#endif

typedef struct {
  float *allocated, *aligned;
  int64_t offset, size, stride;
} Vector;

static float *at(const Vector *vector, int64_t index) {
  return vector->aligned + vector->offset + index * vector->stride;
}

// Not row-major, as a result may well be.
static Vector allocate(int64_t size) {
  float *data = malloc(sizeof(float) * (2 * size + 3));
  return (Vector){data, data + 1, 2, size, 2};
}

// The C library has a function of this name too.
double j0(double x) { return FACTOR * x; }

float choose(bool first, float a, float b) { return first ? a : b; }

float product(float a, float b) { return a * b; }

void _mlir_ciface_product_rule(float *results, float a, float b, float y,
                               float g) {
  results[0] = g * b;
  results[1] = g * a;
}

void _mlir_ciface_cube(Vector *y, const Vector *x) {
  *y = allocate(x->size);
  for (int64_t i = 0; i < x->size; ++i)
    *at(y, i) = x->aligned[i] * x->aligned[i] * x->aligned[i];
}

void _mlir_ciface_cube_rule(Vector *dx, const Vector *x, const Vector *y,
                            const Vector *g) {
  *dx = allocate(x->size);
  for (int64_t i = 0; i < x->size; ++i)
    *at(dx, i) = 3 * x->aligned[i] * x->aligned[i] * g->aligned[i];
}

typedef struct {
  Vector kept;
  int64_t dropped;
} Filtered;

void _mlir_ciface_positive(Filtered *results, const Vector *x) {
  Vector *y = &results->kept;
  *y = allocate(x->size);
  y->size = 0;
  for (int64_t i = 0; i < x->size; ++i)
    if (x->aligned[i] > 0)
      *at(y, y->size++) = x->aligned[i];
  results->dropped = x->size - y->size;
}

void _mlir_ciface_count_to_three(Vector *y, int64_t count) {
  *y = allocate(count);
  for (int64_t i = 0; i < count; ++i)
    *at(y, i) = (float)i;
}

void _mlir_ciface_add_to(const Vector *y, const Vector *x) {
  for (int64_t i = 0; i < x->size; ++i)
    *at(y, i) += *at(x, i);
}
