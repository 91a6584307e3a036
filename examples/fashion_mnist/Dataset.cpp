//===- Dataset.cpp - Fashion-MNIST's IDX files ----------------------------===//

#include "Dataset.h"

#include "llvm/Support/Endian.h"

#include <zlib.h>

#include <array>
#include <memory>
#include <numeric>

using namespace topos;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

static constexpr int64_t kPixels = Dataset::kSide * Dataset::kSide;

/// The elements of a gzipped IDX file of bytes, which has `rank` axes.
static Expected<std::vector<uint8_t>> readIdx(const std::string &path,
                                              unsigned rank) {
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"),
                                                     gzclose);
  if (!file)
    return createStringError("cannot open " + path +
                             "; Debian's dataset-fashion-mnist has it");
  std::vector<uint8_t> bytes;
  std::array<uint8_t, 65536> chunk;
  int count = 0;
  while ((count = gzread(file.get(), chunk.data(), chunk.size())) > 0)
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);

  // A word that gives the type and the rank, then one for each extent.
  constexpr uint32_t unsignedBytes = 0x800;
  auto word = [&](size_t index) {
    return llvm::support::endian::read32be(&bytes[4 * index]);
  };
  size_t headerSize = 4 * (size_t{1} + rank);
  if (count < 0 || bytes.size() < headerSize || word(0) != unsignedBytes + rank)
    return createStringError(path + " is not an IDX file of bytes");
  uint64_t volume = 1;
  for (unsigned axis = 1; axis <= rank; ++axis)
    volume *= word(axis);
  if (volume != bytes.size() - headerSize)
    return createStringError(path + " is not as long as its header says");
  bytes.erase(bytes.begin(), bytes.begin() + headerSize);
  return bytes;
}

Expected<Dataset> Dataset::read(llvm::StringRef folder, llvm::StringRef part) {
  std::string stem = (folder + "/" + part).str();
  Dataset data;
  if (Error error =
          readIdx(stem + "-images-idx3-ubyte.gz", 3).moveInto(data.pixels))
    return error;
  if (Error error =
          readIdx(stem + "-labels-idx1-ubyte.gz", 1).moveInto(data.labels))
    return error;
  if (data.labels.empty() || data.pixels.size() != data.labels.size() * kPixels)
    return createStringError(stem + "-* do not hold a 28x28 image per label");
  data.order.resize(data.size());
  std::iota(data.order.begin(), data.order.end(), 0);
  return data;
}

Expected<Dataset::Batch> Dataset::getBatch(int64_t first, int64_t count) const {
  count = std::min(count, size() - first);
  Batch batch;
  if (Error error =
          Tensor::allocate({ElementType::F32, {count, 1, kSide, kSide}})
              .moveInto(batch.images))
    return error;
  if (Error error =
          Tensor::allocate({ElementType::I32, count}).moveInto(batch.labels))
    return error;
  float *destination = batch.images.getValues<float>().data();
  for (int64_t row = 0; row < count; ++row) {
    int64_t example = order[first + row];
    batch.labels.getValues<int32_t>()[row] = labels[example];
    for (uint8_t pixel :
         llvm::ArrayRef(pixels).slice(example * kPixels, kPixels))
      *destination++ = pixel / 255.0F;
  }
  return batch;
}

Expected<double> measureAccuracy(Tape tape, const Module &model,
                                 const Dataset &data) {
  constexpr int64_t kBatch = 500;
  double right = 0;
  for (int64_t first = 0; first < data.size(); first += kBatch) {
    Expected<Dataset::Batch> batch = data.getBatch(first, kBatch);
    if (!batch)
      return batch.takeError();
    TapeValue guesses =
        model.express(tape.input(batch->images)).argmaxAlong(-1);
    TapeValue isRight =
        guesses.compare(Predicate::Eq, tape.input(batch->labels));
    Expected<Tensor> count =
        tape.value(isRight.convert(ElementType::I32).sum());
    if (!count)
      return count.takeError();
    right += count->getAsDouble(0);
  }
  return right / data.size();
}
