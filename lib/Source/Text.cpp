//===- Text.cpp - Measuring text before it is parsed ----------------------===//
//
// This scan bounds the depth from the tokens alone, in linear time. A bracket,
// an operator of an affine expression and the use of an alias each count as one
// level.
//
//===----------------------------------------------------------------------===//

#include "Source/Screening.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <algorithm>
#include <cstdint>

using namespace llvm;
using namespace topos;

namespace {
/// The inside of one open bracket.
struct Level {
  char opener = 0;
  /// The levels around this one.
  int outside = 0;
  /// Of the expression being scanned: its operators, and its deepest operand.
  int operators = 0;
  int deepestOperand = 0;
  /// The deepest of the expressions before it.
  int deepestBefore = 0;

  int getHeight() const {
    return std::max(deepestBefore, operators + deepestOperand);
  }
};

struct Alias {
  int height = 0;
  /// The uses of aliases that its expansion holds.
  int64_t uses = 0;
};

class Scanner {
public:
  explicit Scanner(StringRef text) : text(text), rest(text) {}

  std::optional<Excess> scan() {
    while (skipSpace(), !rest.empty()) {
      StringRef before = text.drop_back(rest.size());
      scanToken();
      if (levels.back().outside + levels.back().getHeight() > kDeepestNesting)
        return refuse(before,
                      tooDeep("brackets, aliases or affine expressions"));
      if (aliasUses > kLargestExpansion)
        return refuse(before, "this alias expands to more than " +
                                  Twine(kLargestExpansion) + " others");
    }
    return std::nullopt;
  }

private:
  void skipSpace() {
    while ((rest = rest.ltrim()).starts_with("//"))
      rest = rest.substr(rest.find_first_of("\r\n"));
  }

  void scanToken() {
    char first = rest.front();
    if (rest.consume_front("->") || rest.consume_front("<="))
      return;
    if (first == '"')
      return scanString();
    if (isAlnum(first) || StringRef("_#!%@^").contains(first))
      return scanWord();

    rest = rest.drop_front();
    Level &level = levels.back();
    if (StringRef("([{<").contains(first))
      levels.push_back({first, level.outside + level.operators + 1});
    else if (StringRef(")]}>").contains(first))
      close(first);
    else if (StringRef("+-*").contains(first))
      ++level.operators;
    else if (StringRef(",:=").contains(first))
      level = {level.opener, level.outside, 0, 0, level.getHeight()};
  }

  void scanString() {
    size_t end = 1;
    while (end < rest.size() && rest[end] != '"' && rest[end] != '\n')
      end += rest[end] == '\\' ? 2 : 1;
    rest = rest.substr(end + 1);
    if (rest.starts_with("()")) // An op in generic form.
      endDefinition();
  }

  void scanWord() {
    char first = rest.front();
    // Of "2mod", MLIR reads a number and then an operator.
    bool isNumber = isDigit(first);
    // And of "%0-%1", a subtraction, though "%a-b" is one name.
    bool takesDashes = StringRef("#!%^").contains(first) && rest.size() > 1 &&
                       !isDigit(rest[1]);
    StringRef tail = rest.drop_front().take_while([&](char c) {
      return isNumber ? isDigit(c)
                      : isAlnum(c) || c == '_' || c == '.' || c == '$' ||
                            (takesDashes && c == '-');
    });
    StringRef word = rest.take_front(1 + tail.size());
    rest = rest.drop_front(word.size());

    if (word == "mod" || word == "floordiv" || word == "ceildiv")
      ++levels.back().operators;
    else if (first == '#' || first == '!')
      scanAlias(word);
    else if (first == '%' || first == '@' || word == "module")
      endDefinition();
  }

  void scanAlias(StringRef name) {
    skipSpace();
    if (levels.size() == 1 && rest.starts_with("=")) {
      endDefinition();
      defining = name;
      return;
    }
    auto found = aliases.find(name);
    if (found == aliases.end())
      return;
    // In brackets, they have already counted as this level.
    addOperand(found->second.height + (levels.size() == 1));
    if (!defining.empty())
      aliasUses += 1 + found->second.uses;
  }

  /// An alias's definition runs up to the next one, or to a sign of an op.
  void endDefinition() {
    if (levels.size() > 1)
      return;
    if (!defining.empty())
      aliases[defining] = {levels.back().getHeight(), aliasUses};
    defining = {};
    aliasUses = 0;
    levels.back() = {};
  }

  void close(char closer) {
    // A '>' may be a comparison, and so may a '<' that is still open.
    if (closer == '>' && levels.back().opener != '<')
      return;
    while (levels.size() > 1) {
      Level inner = levels.pop_back_val();
      addOperand(inner.getHeight() + 1);
      if (closer == '>' || inner.opener != '<')
        return;
    }
  }

  void addOperand(int height) {
    int &deepest = levels.back().deepestOperand;
    deepest = std::max(deepest, height);
  }

  static Excess refuse(StringRef before, const Twine &reason) {
    return {before.count('\n') + 1, before.size() - before.rfind('\n'),
            reason.str()};
  }

  StringRef text, rest;
  SmallVector<Level> levels = {Level()};
  StringMap<Alias> aliases;
  /// The alias whose definition is being scanned, if any.
  StringRef defining;
  int64_t aliasUses = 0;
};
} // namespace

std::optional<Excess> topos::checkTextLimits(StringRef text) {
  return Scanner(text).scan();
}
