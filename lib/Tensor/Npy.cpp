//===- Npy.cpp - NumPy's .npy format --------------------------------------===//

#include "Storage.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

using namespace llvm;
using namespace topos;

static constexpr StringLiteral kMagic = "\x93NUMPY";

/// NumPy's type codes without the byte order, indexed by ElementType.
static constexpr std::array<StringLiteral, 13> kTypeCodes = {
    "f2", "V2", "f4", "f8", "b1", "i1", "i2",
    "i4", "i8", "u1", "u2", "u4", "u8"};

namespace {
struct Header {
  TensorSpec spec;
  bool bigEndian = false;
  bool fortranOrder = false;
};

/// Parses the Python dictionary at the head of a file.
class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : rest(text) {}

  Expected<Header> parse() {
    if (!consume("{"))
      return malformed();
    SmallVector<StringRef, 3> keys;
    while (!consume("}")) {
      std::optional<StringRef> key = parseString();
      if (!key || is_contained(keys, *key) || !consume(":"))
        return malformed();
      keys.push_back(*key);
      if (Error error = parseValue(*key))
        return error;
      if (!consume(",") && !rest.starts_with("}"))
        return malformed();
    }
    if (keys.size() != 3)
      return createStringError(
          "the header lacks one of 'descr', 'fortran_order' and 'shape'");
    if (!rest.trim().empty())
      return malformed();
    return header;
  }

private:
  Error parseValue(StringRef key) {
    if (key == "descr")
      return parseType();
    if (key == "shape")
      return parseShape();
    if (key != "fortran_order")
      return createStringError("the header has the unknown key " + quote(key));
    header.fortranOrder = consume("True");
    return header.fortranOrder || consume("False") ? Error::success()
                                                   : malformed();
  }

  Error parseType() {
    if (consume("["))
      return createStringError(
          "it holds records; save each field as an array of its own");
    std::optional<StringRef> type = parseString();
    if (!type)
      return malformed();
    header.bigEndian = type->starts_with(">");
    const auto *code = find(kTypeCodes, type->ltrim("<>|="));
    if (code == kTypeCodes.end())
      return createStringError(
          "the element type " + quote(*type) +
          " is not bool, an integer or a float of up to 64 bits");
    header.spec.elementType =
        static_cast<ElementType>(code - kTypeCodes.begin());
    return Error::success();
  }

  Error parseShape() {
    if (!consume("("))
      return malformed();
    while (!consume(")")) {
      int64_t extent = 0;
      if (rest.consumeInteger(10, extent) || extent < 0)
        return createStringError("the shape has a wrong extent at " +
                                 quote(rest.rtrim()));
      header.spec.shape.push_back(extent);
      rest.consume_front("L"); // Python 2 wrote its long integers so.
      if (!consume(",") && !rest.starts_with(")"))
        return malformed();
    }
    return Error::success();
  }

  std::optional<StringRef> parseString() {
    for (StringRef delimiter : {"'", "\""}) {
      if (!consume(delimiter))
        continue;
      StringRef text;
      std::tie(text, rest) = rest.split(delimiter);
      return text;
    }
    return std::nullopt;
  }

  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  Error malformed() const {
    return createStringError("the header is malformed at " +
                             quote(rest.rtrim()));
  }

  StringRef rest;
  Header header;
};
} // namespace

/// Splits the header's text off the front of `bytes`, leaving the data.
static Expected<StringRef> takeHeader(StringRef &bytes) {
  if (bytes.empty())
    return createStringError("it is empty");
  if (bytes.starts_with("PK\x03\x04"))
    return createStringError("it is a zip archive, as numpy.savez and "
                             "torch.save write; use numpy.save for each array");
  if (!bytes.consume_front(kMagic))
    return createStringError("it is not a .npy file, as numpy.save writes");

  auto truncated = [] {
    return createStringError("the file ends inside its header");
  };
  if (bytes.size() < 6)
    return truncated();
  unsigned version = bytes.bytes_begin()[0];
  if (version < 1 || version > 3)
    return createStringError("its .npy version is " + Twine(version) +
                             ", and only 1 to 3 are known");
  const char *field = bytes.data() + 2;
  size_t length = version == 1 ? support::endian::read16le(field)
                               : support::endian::read32le(field);
  bytes = bytes.drop_front(version == 1 ? 4 : 6);
  if (length > bytes.size())
    return truncated();
  StringRef text = bytes.take_front(length);
  bytes = bytes.drop_front(length);
  return text;
}

static void swapBytes(const Tensor &tensor) {
  size_t width = getByteWidth(tensor.getElementType());
  auto *element = static_cast<char *>(tensor.getData());
  for (int64_t i = 0; i < tensor.getNumElements(); ++i, element += width)
    std::reverse(element, element + width);
}

/// Reorders elements that are stored with the first axis varying fastest.
static Expected<Tensor> toRowMajor(const Tensor &stored) {
  Expected<Tensor> result = Tensor::allocate(stored.getSpec());
  if (!result || stored.getNumElements() == 0)
    return result;
  ArrayRef<int64_t> shape = stored.getShape();
  size_t width = getByteWidth(stored.getElementType());
  SmallVector<int64_t> index(shape.size());
  SmallVector<int64_t> strides;
  auto stride = static_cast<int64_t>(width);
  for (int64_t extent : shape) {
    strides.push_back(stride);
    stride *= extent;
  }

  const char *source = getBytes(stored).begin();
  auto *target = static_cast<char *>(result->getData());
  int64_t offset = 0;
  for (int64_t i = 0; i < stored.getNumElements(); ++i, target += width) {
    std::memcpy(target, source + offset, width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis])
        break;
      offset -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return result;
}

Expected<Tensor> topos::parseNpy(StringRef bytes) {
  Expected<StringRef> text = takeHeader(bytes);
  if (!text)
    return text.takeError();
  Expected<Header> header = HeaderParser(*text).parse();
  if (!header)
    return header.takeError();
  Expected<Tensor> tensor = loadBytes(header->spec, bytes);
  if (!tensor)
    return tensor;
  if (header->bigEndian)
    swapBytes(*tensor);
  if (header->fortranOrder)
    return toRowMajor(*tensor);
  return tensor;
}

Expected<Tensor> topos::readNpy(StringRef path) {
  Expected<std::unique_ptr<MemoryBuffer>> buffer = openBinaryFile(path);
  if (!buffer)
    return buffer.takeError();
  Expected<Tensor> tensor = parseNpy((*buffer)->getBuffer());
  if (!tensor)
    return cannotRead(path, toString(tensor.takeError()));
  return tensor;
}

void topos::writeNpy(const Tensor &tensor, raw_ostream &stream) {
  ElementType type = tensor.getElementType();
  std::string header;
  raw_string_ostream text(header);
  text << "{'descr': '" << (getByteWidth(type) == 1 ? '|' : '<')
       << kTypeCodes[static_cast<size_t>(type)]
       << "', 'fortran_order': False, 'shape': (";
  interleaveComma(tensor.getShape(), text);
  text << (tensor.getRank() == 1 ? ",), }" : "), }");

  // Spaces and a newline bring the data to a multiple of 64 bytes.
  size_t preamble = kMagic.size() + 4;
  header.resize(alignTo(preamble + header.size() + 1, 64) - preamble, ' ');
  header.back() = '\n';
  stream << kMagic << '\1' << '\0';
  support::endian::write<uint16_t>(stream, header.size(), endianness::little);
  stream << header << getBytes(tensor);
}
