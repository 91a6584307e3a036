//===- Safetensors.cpp - The safetensors format ---------------------------===//

#include "Storage.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MathExtras.h"

#include <array>
#include <utility>

using namespace llvm;
using namespace topos;

/// Indexed by ElementType.
static constexpr std::array<StringLiteral, 13> kTypeNames = {
    "F16", "BF16", "F32", "F64", "BOOL", "I8", "I16",
    "I32", "I64",  "U8",  "U16", "U32",  "U64"};

static constexpr StringLiteral kMetadata = "__metadata__";
/// The format's own limit.
static constexpr uint64_t kLongestHeader = 100'000'000;

/// LLVM's JSON parser recurses without a limit. A header nests three deep.
static bool nestsTooDeeply(StringRef json) {
  constexpr int kDeepest = 32;
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < json.size() && depth <= kDeepest; ++i) {
    char c = json[i];
    if (c == '"')
      inString = !inString;
    else if (inString)
      i += c == '\\';
    else
      depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > kDeepest;
}

/// Parses the header off the front of `bytes`, leaving the data.
static Expected<json::Value> takeHeader(StringRef &bytes) {
  if (bytes.starts_with("PK\x03\x04"))
    return createStringError("it is a zip archive, as torch.save writes, and "
                             "not a safetensors file");
  if (bytes.starts_with("version https://git-lfs"))
    return createStringError(
        "it is a Git LFS pointer; fetch the file with 'git lfs pull'");
  if (bytes.size() <= 8 || bytes[8] != '{')
    return createStringError("it is not a safetensors file");
  uint64_t length = support::endian::read64le(bytes.data());
  bytes = bytes.drop_front(8);
  if (length > bytes.size() || length > kLongestHeader)
    return createStringError("the header claims " + Twine(length) +
                             " bytes, more than the file or the format allows");
  StringRef text = bytes.take_front(length);
  bytes = bytes.drop_front(length);
  if (nestsTooDeeply(text))
    return createStringError("the header nests too deeply");
  Expected<json::Value> header = json::parse(text);
  if (!header)
    return createStringError("the header is not JSON: " +
                             toString(header.takeError()));
  return header;
}

Expected<Safetensors> Safetensors::parse(std::unique_ptr<MemoryBuffer> buffer) {
  StringRef path = buffer->getBufferIdentifier();
  StringRef data = buffer->getBuffer();
  Expected<json::Value> header = takeHeader(data);
  if (!header)
    return cannotRead(path, toString(header.takeError()));

  Safetensors file;
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (const auto &[key, value] : *header->getAsObject()) {
    if (StringRef(key) == kMetadata)
      continue;
    Entry &entry = file.entries[key.str()];
    std::vector<int64_t> offsets;
    json::Path::Root root;
    json::ObjectMapper fields(value, root);
    if (!fields || !fields.map("dtype", entry.dtype) ||
        !fields.map("shape", entry.shape) ||
        !fields.map("data_offsets", offsets) || offsets.size() != 2)
      return cannotRead(path, "the entry " + quote(key) +
                                  " needs a dtype, a shape and two offsets");
    if (offsets[0] < 0 || offsets[0] > offsets[1] ||
        static_cast<uint64_t>(offsets[1]) > data.size())
      return cannotRead(path, "the entry " + quote(key) + " lies at bytes " +
                                  Twine(offsets[0]) + " to " +
                                  Twine(offsets[1]) + ", but the data has " +
                                  Twine(data.size()));
    entry.bytes = data.slice(offsets[0], offsets[1]);
    spans.emplace_back(offsets[0], offsets[1]);
  }

  // The entries tile the data, so damage to an offset or the length shows here.
  sort(spans);
  spans.emplace_back(data.size(), data.size());
  int64_t covered = 0;
  for (auto [begin, end] : spans) {
    if (begin != covered)
      return cannotRead(path, "the entries overlap or leave a gap at byte " +
                                  Twine(covered) + " of the data");
    covered = end;
  }
  file.buffer = std::move(buffer);
  return file;
}

Expected<Safetensors> Safetensors::open(StringRef path) {
  Expected<std::unique_ptr<MemoryBuffer>> buffer = openBinaryFile(path);
  if (!buffer)
    return buffer.takeError();
  return parse(std::move(*buffer));
}

std::vector<StringRef> Safetensors::getNames() const {
  auto names = make_first_range(entries);
  return {names.begin(), names.end()};
}

Expected<Tensor> Safetensors::read(StringRef name) const {
  StringRef path = buffer->getBufferIdentifier();
  auto found = entries.find(name);
  if (found == entries.end()) {
    std::string message = ("'" + path + "' has no entry '" + name + "'").str();
    std::vector<StringRef> names = getNames();
    auto nearest = min_element(names, [&](StringRef a, StringRef b) {
      return name.edit_distance(a) < name.edit_distance(b);
    });
    if (nearest != names.end())
      message += "; the nearest is " + quote(*nearest);
    return createStringError(message);
  }

  const Entry &entry = found->second;
  const auto *type = find(kTypeNames, entry.dtype);
  if (type == kTypeNames.end())
    return cannotRead(path, "the entry '" + name +
                                "' has the unsupported type " +
                                quote(entry.dtype));
  Expected<Tensor> tensor = loadBytes(
      {static_cast<ElementType>(type - kTypeNames.begin()), entry.shape},
      entry.bytes);
  if (!tensor)
    return cannotRead(path, "in the entry '" + name + "', " +
                                toString(tensor.takeError()));
  return tensor;
}

void topos::writeSafetensors(const std::map<std::string, Tensor> &tensors,
                             raw_ostream &stream) {
  // Widest first, so that every entry is aligned for a reader that maps it.
  auto entries = to_vector(make_pointer_range(tensors));
  sort(entries, [](const auto *a, const auto *b) {
    return std::pair(getByteWidth(b->second.getElementType()), a->first) <
           std::pair(getByteWidth(a->second.getElementType()), b->first);
  });

  json::Object fields;
  size_t offset = 0;
  for (const auto &[name, tensor] : make_pointee_range(entries)) {
    fields[name] = json::Object{
        {"dtype", kTypeNames[static_cast<size_t>(tensor.getElementType())]},
        {"shape", json::Array(tensor.getShape())},
        {"data_offsets", {offset, offset + tensor.getByteSize()}}};
    offset += tensor.getByteSize();
  }
  std::string header;
  raw_string_ostream(header) << json::Value(std::move(fields));
  header.resize(alignTo(header.size(), 8), ' ');

  support::endian::write<uint64_t>(stream, header.size(), endianness::little);
  stream << header;
  for (const auto *entry : entries)
    stream << getBytes(entry->second);
}
