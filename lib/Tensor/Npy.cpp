//===- Npy.cpp - NumPy's .npy format --------------------------------------===//

#include "Tensor/Json.h"
#include "Tensor/Storage.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSwitch.h"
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
} // namespace

/// The type code that one of NumPy's names stands for on 64-bit Linux.
static StringRef resolveTypeName(StringRef name) {
  return StringSwitch<StringRef>(name)
      .Cases({"?", "bool", "bool_"}, "b1")
      .Cases({"e", "float16", "half"}, "f2")
      .Case("bfloat16", "V2")
      .Cases({"f", "float32", "single"}, "f4")
      .Cases({"d", "float64", "double", "float"}, "f8")
      .Cases({"b", "int8", "byte"}, "i1")
      .Cases({"h", "int16", "short"}, "i2")
      .Cases({"i", "int32", "intc"}, "i4")
      .Cases({"l", "q", "n", "p"}, "i8")
      .Cases({"int64", "long", "longlong", "intp", "int", "int_"}, "i8")
      .Cases({"B", "uint8", "ubyte"}, "u1")
      .Cases({"H", "uint16", "ushort"}, "u2")
      .Cases({"I", "uint32", "uintc"}, "u4")
      .Cases({"L", "Q", "N", "P"}, "u8")
      .Cases({"uint64", "ulong", "ulonglong", "uintp", "uint"}, "u8")
      .Default(name);
}

static std::optional<ElementType> findType(StringRef name) {
  StringRef code = resolveTypeName(name);
  unsigned width = 0;
  if (code.substr(1).ltrim(" +").getAsInteger(10, width))
    return std::nullopt;
  const auto *found = find(kTypeCodes, code.front() + std::to_string(width));
  if (found == kTypeCodes.end())
    return std::nullopt;
  return static_cast<ElementType>(found - kTypeCodes.begin());
}

/// A type may have a shape of its own, which NumPy reads only if it is trivial.
static bool isOneElement(const json::Value &shape) {
  const json::Array *extents = shape.getAsArray();
  return extents ? all_of(*extents, isOneElement) : shape.getAsInteger() == 1;
}

/// Parses a byte order, a trivial shape and a type, as in "<f4" or "(1,)d".
static Error parseTypeString(StringRef text, Header &header) {
  StringRef name = text.ltrim("<>|=(), 0123456789");
  StringRef modifiers = text.drop_back(name.size());
  header.bigEndian = modifiers.contains('>');
  std::optional<ElementType> type = findType(name);
  if (StringRef count = modifiers.trim("<>|= "); !count.empty()) {
    std::optional<json::Value> shape =
        expectedToOptional(parsePythonLiteral(("(" + count + ")").str()));
    if (!shape || !isOneElement(*shape))
      type.reset();
  }
  if (!type)
    return createStringError(
        "the element type " + quote(text) +
        " is not bool, an integer or a float of up to 64 bits");
  header.spec.elementType = *type;
  return Error::success();
}

static Error parseType(const json::Value &descr, Header &header) {
  if (std::optional<StringRef> text = descr.getAsString())
    return parseTypeString(*text, header);
  const json::Array *parts = descr.getAsArray();
  if (!parts)
    return createStringError("the header's 'descr' is not a type");
  if (parts->size() == 2 && isOneElement(parts->back()))
    return parseType(parts->front(), header);
  return createStringError(
      "it holds records; save each field as an array of its own");
}

static Expected<Header> parseHeader(StringRef text) {
  Expected<json::Value> literal = parsePythonLiteral(text);
  if (!literal)
    return createStringError("the header is " + toString(literal.takeError()));
  const json::Object *fields = literal->getAsObject();
  if (!fields || !fields->get("descr") || !fields->get("fortran_order") ||
      !fields->get("shape"))
    return createStringError(
        "the header lacks one of 'descr', 'fortran_order' and 'shape'");
  if (fields->size() != 3)
    return createStringError(
        "the header has other keys than 'descr', 'fortran_order' and 'shape'");

  Header header;
  std::vector<int64_t> shape;
  json::Path::Root root;
  if (!fromJSON(*fields->get("shape"), shape, root))
    return createStringError("the header's 'shape' is not a tuple of integers");
  header.spec.shape.assign(shape.begin(), shape.end());
  if (!fromJSON(*fields->get("fortran_order"), header.fortranOrder, root))
    return createStringError(
        "the header's 'fortran_order' is neither True nor False");
  if (Error error = parseType(*fields->get("descr"), header))
    return error;
  return header;
}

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
  Expected<Header> header = parseHeader(*text);
  if (!header)
    return header.takeError();
  Expected<size_t> size = header->spec.computeByteSize();
  if (!size)
    return size.takeError();
  Expected<Tensor> tensor = loadBytes(header->spec, bytes.take_front(*size));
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
