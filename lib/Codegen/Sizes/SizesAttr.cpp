//===- SizesAttr.cpp - Sizes as the IR holds and prints them --------------===//

#include "Codegen/Sizes/SizesAttr.h"

#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
/// A term of the size at `entry`, with the positions of its symbols.
struct Term {
  bool operator<(const Term &other) const {
    return std::tie(entry, symbols) < std::tie(other.entry, other.symbols);
  }

  int64_t entry, factor;
  SmallVector<int64_t, 2> symbols = {};
};

/// The attribute, unpacked.
struct Polynomials {
  Polynomials() = default;
  explicit Polynomials(SizesAttr attr);

  SizesAttr pack(MLIRContext *context);
  ParseResult parseEntry(AsmParser &parser);
  void printEntry(AsmPrinter &printer, int64_t entry) const;
  ParseResult parseList(AsmParser &parser);
  void printList(AsmPrinter &printer, int64_t count) const;

  SmallVector<int64_t> constants;
  SmallVector<Term, 0> terms;
};
} // namespace

Polynomials::Polynomials(SizesAttr attr) : constants(attr.getConstants()) {
  for (ArrayRef<int64_t> rest = attr.getTerms(); !rest.empty();
       rest = rest.drop_front(3 + rest[2]))
    terms.push_back(
        {rest[0], rest[1], llvm::to_vector<2>(rest.slice(3, rest[2]))});
}

SizesAttr Polynomials::pack(MLIRContext *context) {
  // Equal sizes must be one attribute.
  for (Term &term : terms)
    llvm::sort(term.symbols);
  llvm::stable_sort(terms);
  SmallVector<int64_t, 16> packed = {static_cast<int64_t>(constants.size())};
  packed.append(constants);
  for (const Term &term : terms) {
    packed.append(
        {term.entry, term.factor, static_cast<int64_t>(term.symbols.size())});
    packed.append(term.symbols);
  }
  return cast<SizesAttr>(DenseI64ArrayAttr::get(context, packed));
}

/// Parses a sum such as `4 * s0 * s1 + s0 + -1`, whose constant comes last.
ParseResult Polynomials::parseEntry(AsmParser &parser) {
  auto entry = static_cast<int64_t>(constants.size());
  int64_t &constant = constants.emplace_back();
  do {
    Term term{entry, 1};
    OptionalParseResult factor = parser.parseOptionalInteger(term.factor);
    if (factor.has_value() && failed(*factor))
      return failure();
    if (factor.has_value() && failed(parser.parseOptionalStar())) {
      constant = term.factor;
      break;
    }
    do {
      SMLoc loc = parser.getCurrentLocation();
      StringRef name;
      uint16_t position = 0;
      if (parser.parseOptionalKeyword(&name) || !name.consume_front("s") ||
          name.getAsInteger(/*Radix=*/10, position))
        return parser.emitError(loc, "expected a number, or a symbol as in s0");
      term.symbols.push_back(position);
    } while (succeeded(parser.parseOptionalStar()));
    terms.push_back(std::move(term));
  } while (succeeded(parser.parseOptionalPlus()));
  return success();
}

void Polynomials::printEntry(AsmPrinter &printer, int64_t entry) const {
  StringRef plus;
  for (const Term &term : terms) {
    if (term.entry != entry)
      continue;
    printer << std::exchange(plus, " + ");
    if (term.factor != 1)
      printer << term.factor << " * ";
    printer << llvm::interleaved(term.symbols, " * s", /*Prefix=*/"s");
  }
  if (plus.empty() || constants[entry] != 0)
    printer << plus << constants[entry];
}

ParseResult Polynomials::parseList(AsmParser &parser) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parseEntry(parser); });
}

void Polynomials::printList(AsmPrinter &printer, int64_t count) const {
  printer << '[';
  llvm::interleaveComma(llvm::seq(count), printer,
                        [&](int64_t entry) { printEntry(printer, entry); });
  printer << ']';
}

bool SizesAttr::classof(Attribute attr) {
  auto array = llvm::dyn_cast<DenseI64ArrayAttr>(attr);
  ArrayRef<int64_t> rest = array ? array.asArrayRef() : ArrayRef<int64_t>();
  auto isBelow = [](uint64_t number, uint64_t end) { return number < end; };
  if (rest.empty() || !isBelow(rest[0], rest.size()))
    return false;
  int64_t count = rest[0];
  for (rest = rest.drop_front(1 + count); !rest.empty();
       rest = rest.drop_front(3 + rest[2]))
    if (rest.size() < 4 || !isBelow(rest[0], count) ||
        !isBelow(rest[2] - 1, rest.size() - 3) ||
        !llvm::all_of(rest.slice(3, rest[2]), llvm::isUInt<16>))
      return false;
  return true;
}

SizesAttr SizesAttr::encode(MLIRContext *context, ArrayRef<Size> sizes,
                            SmallVectorImpl<Value> &symbols) {
  Polynomials all;
  for (auto [entry, size] : llvm::enumerate(sizes)) {
    all.constants.push_back(size.getConstantTerm());
    for (const Size::Term &term : size.getSymbolicTerms()) {
      all.terms.push_back({static_cast<int64_t>(entry), term.factor});
      for (Value symbol : term.symbols) {
        if (!llvm::is_contained(symbols, symbol))
          symbols.push_back(symbol);
        all.terms.back().symbols.push_back(llvm::find(symbols, symbol) -
                                           symbols.begin());
      }
    }
  }
  return all.pack(context);
}

Sizes SizesAttr::decode(ValueRange symbols) const {
  Sizes sizes(getConstants());
  if (getTerms().empty())
    return sizes;
  for (const Term &term : Polynomials(*this).terms)
    sizes[term.entry] += Size(
        {term.factor, llvm::map_to_vector<2>(term.symbols, [&](int64_t at) {
           return symbols[at];
         })});
  return sizes;
}

size_t SizesAttr::countSymbols() const {
  int64_t count = 0;
  if (!getTerms().empty())
    for (const Term &term : Polynomials(*this).terms)
      count = std::max(count, *llvm::max_element(term.symbols) + 1);
  return count;
}

ParseResult kernel::parseSizes(AsmParser &parser, SizesAttr &sizes) {
  Polynomials all;
  if (all.parseList(parser))
    return failure();
  sizes = all.pack(parser.getContext());
  return success();
}

void kernel::printSizes(AsmPrinter &printer, Operation *, SizesAttr sizes) {
  Polynomials(sizes).printList(
      printer, static_cast<int64_t>(sizes.getConstants().size()));
}

ParseResult kernel::parseAccess(AsmParser &parser, SizesAttr &access) {
  Polynomials all;
  if (all.parseList(parser))
    return failure();
  if (failed(parser.parseOptionalPlus()))
    all.constants.push_back(0);
  else if (all.parseEntry(parser))
    return failure();
  access = all.pack(parser.getContext());
  return success();
}

void kernel::printAccess(AsmPrinter &printer, Operation *, SizesAttr access) {
  Polynomials all(access);
  auto start = static_cast<int64_t>(all.constants.size()) - 1;
  all.printList(printer, start);
  if (all.constants.back() == 0 &&
      (all.terms.empty() || all.terms.back().entry != start))
    return;
  printer << " + ";
  all.printEntry(printer, start);
}
