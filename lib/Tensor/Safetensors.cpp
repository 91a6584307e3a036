//===- Safetensors.cpp - The safetensors format ---------------------------===//

#include "Tensor/Dtypes.h"
#include "Tensor/Json.h"
#include "Tensor/Storage.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MathExtras.h"

#include <utility>

using namespace llvm;
using namespace topos;

static constexpr StringLiteral kMetadata = "__metadata__";
/// The metadata entry that holds the ties, as JSON text.
static constexpr StringLiteral kTies = "topos.ties";
/// The format's own limit.
static constexpr uint64_t kLongestHeader = 100'000'000;

static bool beginsWithHeader(StringRef bytes) {
  return bytes.substr(8).ltrim(" \t\r\n").starts_with("{");
}

/// What a file with no header is instead.
static std::string identify(StringRef bytes) {
  if (bytes.empty())
    return "empty";
  // A zip archive, or the opcode that names a pickle's protocol.
  if (bytes.starts_with("PK\x03\x04") ||
      (bytes.starts_with("\x80") && bytes.find_first_of("\2\3\4\5") == 1))
    return ("not a safetensors file, and looks like " + kPickleAdvice).str();
  if (bytes.starts_with("version https://git-lfs"))
    return "a Git LFS pointer; fetch the file with 'git lfs pull'";
  return "not a safetensors file";
}

/// Parses the header off the front of `bytes`, leaving the data.
static Expected<json::Value> takeHeader(StringRef &bytes) {
  uint64_t length = support::endian::read64le(bytes.data());
  bytes = bytes.drop_front(8);
  if (length > bytes.size() || length > kLongestHeader)
    return createStringError("claims " + Twine(length) +
                             " bytes, more than the file or the format allows");
  StringRef text = bytes.take_front(length);
  bytes = bytes.drop_front(length);
  return parseJson(text);
}

/// The safetensors library also takes an entry's fields by position, and a type
/// as the only key of an object.
static void normalizeEntry(json::Value &entry) {
  if (json::Array *fields = entry.getAsArray(); fields && fields->size() == 3)
    entry = json::Object{{"dtype", (*fields)[0]},
                         {"shape", (*fields)[1]},
                         {"data_offsets", (*fields)[2]}};
  if (json::Object *fields = entry.getAsObject())
    if (json::Object *type = fields->getObject("dtype");
        type && type->size() == 1)
      (*fields)["dtype"] = type->begin()->first.str();
}

static Expected<Ties> parseTies(const json::Object *metadata) {
  std::optional<StringRef> text =
      metadata ? metadata->getString(kTies) : std::nullopt;
  Expected<json::Value> value = parseJson(text.value_or("{}"));
  if (!value)
    return value.takeError();
  std::map<std::string, std::string> ties;
  json::Path::Root root;
  if (!fromJSON(*value, ties, root))
    return createStringError("does not map names to names");
  return Ties(ties.begin(), ties.end());
}

Expected<Safetensors> Safetensors::parse(std::unique_ptr<MemoryBuffer> buffer) {
  StringRef path = buffer->getBufferIdentifier();
  StringRef data = buffer->getBuffer();
  if (!beginsWithHeader(data))
    return cannotRead(path, "it is " + identify(data));
  auto damaged = [&](const Twine &reason) {
    return createStringError("cannot read '" + toPrintable(path) +
                             "' as safetensors: " + reason);
  };
  Expected<json::Value> header = takeHeader(data);
  if (!header)
    return damaged("the header " + toString(header.takeError()));

  Safetensors file;
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (auto &[key, value] : *header->getAsObject()) {
    if (StringRef(key) == kMetadata)
      continue;
    normalizeEntry(value);
    Entry &entry = file.entries[key.str()];
    std::vector<int64_t> offsets;
    json::Path::Root root;
    json::ObjectMapper fields(value, root);
    if (!fields || !fields.map("dtype", entry.dtype) ||
        !fields.map("shape", entry.shape) ||
        !fields.map("data_offsets", offsets) || offsets.size() != 2)
      return damaged("the entry " + quote(key) +
                     " needs a dtype, a shape and two offsets");
    if (offsets[0] < 0 || offsets[0] > offsets[1] ||
        static_cast<uint64_t>(offsets[1]) > data.size())
      return damaged("the entry " + quote(key) + " lies at bytes " +
                     Twine(offsets[0]) + " to " + Twine(offsets[1]) +
                     ", but the data has " + Twine(data.size()));
    entry.bytes = data.slice(offsets[0], offsets[1]);
    spans.emplace_back(offsets[0], offsets[1]);
  }

  // The entries tile the data, so damage to an offset or the length shows here.
  sort(spans);
  spans.emplace_back(data.size(), data.size());
  int64_t covered = 0;
  for (auto [begin, end] : spans) {
    if (begin != covered)
      return damaged("the entries overlap or leave a gap at byte " +
                     Twine(covered) + " of the data");
    covered = end;
  }

  Expected<Ties> ties = parseTies(header->getAsObject()->getObject(kMetadata));
  if (!ties)
    return damaged("the metadata " + kTies + " " + toString(ties.takeError()));
  for (const auto &[name, stored] : *ties) {
    // Another program may have untied the two, and kept the metadata.
    if (file.entries.count(name) || name == kMetadata)
      continue;
    if (!file.entries.count(stored))
      return damaged(quote(name) + " is tied to " + quote(stored) +
                     ", which is missing");
    file.ties.emplace(name, stored);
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
  std::vector<StringRef> names;
  append_range(names, make_first_range(entries));
  append_range(names, make_first_range(ties));
  sort(names);
  return names;
}

StringRef Safetensors::getStoredName(StringRef name) const {
  auto tie = ties.find(name);
  return tie == ties.end() ? name : StringRef(tie->second);
}

Expected<TensorSpec> Safetensors::getSpec(StringRef name) const {
  StringRef path = buffer->getBufferIdentifier();
  auto found = entries.find(getStoredName(name));
  if (found == entries.end())
    return noSuchEntry(path, name, getNames());

  const Entry &entry = found->second;
  const auto *type = find(kDtypeNames, entry.dtype);
  if (type == kDtypeNames.end())
    return cannotRead(path, "the entry " + quote(name) +
                                " has the unsupported type " +
                                quote(entry.dtype));
  TensorSpec spec(static_cast<ElementType>(type - kDtypeNames.begin()),
                  entry.shape);
  if (Error error = checkByteSize(spec, entry.bytes))
    return cannotRead(path, "in the entry " + quote(name) + ", " +
                                toString(std::move(error)));
  return spec;
}

Expected<Tensor> Safetensors::read(StringRef name) const {
  Expected<TensorSpec> spec = getSpec(name);
  if (!spec)
    return spec.takeError();
  return loadBytes(*spec, entries.find(getStoredName(name))->second.bytes);
}

static std::string toText(json::Object object) {
  std::string text;
  raw_string_ostream(text) << json::Value(std::move(object));
  return text;
}

std::vector<StringRef>
topos::writeSafetensorsHeader(const std::map<std::string, TensorSpec> &specs,
                              const Ties &ties, raw_ostream &stream) {
  // Widest first, so that every entry is aligned for a reader that maps it.
  auto entries = to_vector(make_pointer_range(specs));
  sort(entries, [](const auto *a, const auto *b) {
    return std::pair(getByteWidth(b->second.elementType), a->first) <
           std::pair(getByteWidth(a->second.elementType), b->first);
  });

  json::Object fields;
  std::vector<StringRef> order;
  size_t offset = 0;
  for (const auto &[name, spec] : make_pointee_range(entries)) {
    size_t end = offset + cantFail(spec.computeByteSize());
    fields[name] = json::Object{{"dtype", getDtypeName(spec.elementType)},
                                {"shape", json::Array(spec.shape)},
                                {"data_offsets", {offset, end}}};
    order.emplace_back(name);
    offset = end;
  }
  if (!ties.empty()) {
    json::Object storedNames;
    for (const auto &[name, stored] : ties)
      storedNames[name] = stored;
    fields[kMetadata] = json::Object{{kTies, toText(std::move(storedNames))}};
  }
  std::string header = toText(std::move(fields));
  header.resize(alignTo(header.size(), 8), ' ');

  support::endian::write<uint64_t>(stream, header.size(), endianness::little);
  stream << header;
  return order;
}

void topos::writeSafetensors(const std::map<std::string, Tensor> &tensors,
                             raw_ostream &stream) {
  std::map<std::string, TensorSpec> specs;
  for (const auto &[name, tensor] : tensors)
    specs[name] = tensor.getSpec();
  for (StringRef name : writeSafetensorsHeader(specs, {}, stream))
    stream << getBytes(tensors.at(name.str()));
}
