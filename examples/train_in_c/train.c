/* Trains a network on Fashion-MNIST by calling one compiled step. It reads the
   data set's four files, unpacked, from the current folder. */

#include "model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kBatch = 100, kPixels = 784, kClasses = 10, kParameters = 6 };

typedef struct {
  int count;
  uint8_t *images;
  uint8_t *labels;
} Dataset;

static void require(int condition, const char *problem, const char *detail) {
  if (condition)
    return;
  fprintf(stderr, "train: error: %s%s\n", problem, detail);
  exit(1);
}

static void *allocate(size_t bytes) {
  void *storage = aligned_alloc(64, (bytes / 64 + 1) * 64);
  require(storage != NULL, "out of memory", "");
  return storage;
}

/// Reads an IDX file of bytes that has `rank` axes and `bytes` entries.
static uint8_t *readIdx(const char *path, int rank, size_t bytes) {
  FILE *file = fopen(path, "rb");
  require(file != NULL, "`make run` unpacks the data; cannot open ", path);
  uint8_t header[16];
  uint8_t *data = allocate(bytes);
  require(fread(header, 4 + 4 * rank, 1, file) == 1 && header[3] == rank &&
              fread(data, bytes, 1, file) == 1 && fgetc(file) == EOF,
          "this is not a file of Fashion-MNIST: ", path);
  fclose(file);
  return data;
}

static Dataset readDataset(const char *images, const char *labels, int count) {
  return (Dataset){count, readIdx(images, 3, (size_t)count * kPixels),
                   readIdx(labels, 1, count)};
}

/// He's uniform initialization for weights, and zeros for biases.
static float *createParameter(const topos_buffer_info *info) {
  float *values = allocate(info->bytes);
  float bound = info->rank == 2 ? sqrtf(6.0F / info->shape[0]) : 0;
  for (size_t i = 0; i < info->bytes / sizeof(float); ++i)
    values[i] = bound * (2 * (float)rand() / (float)RAND_MAX - 1);
  return values;
}

static double readSeconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void shuffle(int *order, int count) {
  for (int i = 0; i < count; ++i) {
    int other = rand() % (i + 1);
    order[i] = order[other];
    order[other] = i;
  }
}

/// Returns the mean loss, and adds the time spent in steps to `seconds`.
static double trainEpoch(float **p, const Dataset *data, float rate,
                         const topos_context *context, double *seconds) {
  static uint8_t images[kBatch][kPixels];
  int32_t labels[kBatch];
  int *order = allocate(data->count * sizeof(int));
  shuffle(order, data->count);

  double total = 0;
  for (int first = 0; first < data->count; first += kBatch) {
    for (int i = 0; i < kBatch; ++i) {
      memcpy(images[i], &data->images[order[first + i] * kPixels], kPixels);
      labels[i] = data->labels[order[first + i]];
    }
    float loss = 0;
    double start = readSeconds();
    int status = model_step(p[0], p[1], p[2], p[3], p[4], p[5], images[0],
                            labels, &rate, &loss, context);
    *seconds += readSeconds() - start;
    require(status == TOPOS_OK, context->message, "");
    total += loss;
  }
  free(order);
  return total * kBatch / data->count;
}

static double measureAccuracy(float **p, const Dataset *data,
                              const topos_context *context) {
  int right = 0;
  for (int first = 0; first < data->count; first += kBatch) {
    float scores[kBatch][kClasses];
    int status =
        model_predict(p[0], p[1], p[2], p[3], p[4], p[5],
                      &data->images[first * kPixels], scores[0], context);
    require(status == TOPOS_OK, context->message, "");
    for (int i = 0; i < kBatch; ++i) {
      int best = 0;
      for (int label = 1; label < kClasses; ++label)
        best = scores[i][label] > scores[i][best] ? label : best;
      right += best == data->labels[first + i];
    }
  }
  return 100.0 * right / data->count;
}

int main(int argc, char **argv) {
  int epochs = argc == 2 ? atoi(argv[1]) : 0;
  require(epochs > 0, "usage: train EPOCHS", "");
  Dataset training =
      readDataset("train-images-idx3-ubyte", "train-labels-idx1-ubyte", 60000);
  Dataset test =
      readDataset("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", 10000);

  float *parameters[kParameters];
  for (int i = 0; i < kParameters; ++i)
    parameters[i] = createParameter(&model_step_buffers[i]);

  // With a workspace of its own, a call allocates nothing.
  char message[200];
  topos_context context = {.message = message, .message_size = sizeof message};
  size_t forStep = model_step_workspace_size(context.threads);
  size_t forPredict = model_predict_workspace_size(context.threads);
  context.workspace_size = forStep > forPredict ? forStep : forPredict;
  context.workspace = allocate(context.workspace_size);

  for (int epoch = 0; epoch < epochs; ++epoch) {
    float rate = 0.15F * (epochs - epoch) / epochs;
    double seconds = 0;
    double loss = trainEpoch(parameters, &training, rate, &context, &seconds);
    printf("epoch %d: loss %.4f, test accuracy %.2f%%, %.3f ms a step\n",
           epoch + 1, loss, measureAccuracy(parameters, &test, &context),
           1e3 * seconds * kBatch / training.count);
    fflush(stdout);
  }
  return 0;
}
