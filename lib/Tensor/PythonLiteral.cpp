//===- PythonLiteral.cpp - The syntax of a .npy header --------------------===//

#include "Tensor/Json.h"
#include "Tensor/Storage.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SaveAndRestore.h"

#include <optional>
#include <string>

using namespace llvm;
using namespace topos;

namespace {
/// After a failure, `rest` begins where the text is wrong.
struct Parser {
  using Result = std::optional<json::Value>;

  Result parseValue();
  Result parseSequence(StringRef closer);
  Result parseDictionary();
  Result parseInteger();
  Result parseStrings();
  bool appendString(std::string &text);
  char takeEscaped();

  void skipSpace();
  bool consume(StringRef token) {
    skipSpace();
    return rest.consume_front(token);
  }

  StringRef rest;
  int depth = 0;
};
} // namespace

void Parser::skipSpace() {
  while (true) {
    rest = rest.ltrim();
    if (rest.starts_with("#"))
      rest = rest.drop_until([](char c) { return c == '\n' || c == '\r'; });
    else if (!rest.consume_front("\\\n") && !rest.consume_front("\\\r"))
      return;
  }
}

Parser::Result Parser::parseValue() {
  constexpr int kDeepest = 200; // Python's own limit.
  SaveAndRestore nested(depth, depth + 1);
  if (depth > kDeepest)
    return std::nullopt;
  if (consume("{"))
    return parseDictionary();
  if (consume("("))
    return parseSequence(")");
  if (consume("["))
    return parseSequence("]");
  if (consume("True"))
    return true;
  if (consume("False"))
    return false;
  if (rest.find_first_of("+-0123456789") == 0)
    return parseInteger();
  return parseStrings();
}

Parser::Result Parser::parseSequence(StringRef closer) {
  json::Array elements;
  while (!consume(closer)) {
    Result element = parseValue();
    if (!element)
      return std::nullopt;
    // Without a comma, parentheses only group.
    if (closer == ")" && elements.empty() && consume(closer))
      return element;
    elements.push_back(std::move(*element));
    if (!consume(",") && !rest.starts_with(closer))
      return std::nullopt;
  }
  return json::Value(std::move(elements));
}

Parser::Result Parser::parseDictionary() {
  json::Object entries;
  while (!consume("}")) {
    Result key = parseValue();
    if (!key || !key->getAsString() || !consume(":"))
      return std::nullopt;
    Result value = parseValue();
    if (!value || (!consume(",") && !rest.starts_with("}")))
      return std::nullopt;
    entries[key->getAsString()->str()] = std::move(*value);
  }
  return json::Value(std::move(entries));
}

Parser::Result Parser::parseInteger() {
  bool isNegative = !consume("+") && consume("-");
  skipSpace();
  StringRef token = rest.take_while(
      [](char c) { return (isAlnum(c) && c != 'L') || c == '_'; });
  std::string digits = token.lower();
  erase(digits, '_');
  int64_t value = 0;
  // Python 2 and 3 disagree on a number with a leading zero.
  if (!to_integer(digits, value) ||
      (value != 0 && digits[0] == '0' && isDigit(digits[1])))
    return std::nullopt;
  rest = rest.drop_front(token.size());
  consume("L"); // Python 2 wrote its long integers so.
  return isNegative ? -value : value;
}

/// Adjacent strings are one.
Parser::Result Parser::parseStrings() {
  std::string text;
  do {
    if (!appendString(text))
      return std::nullopt;
    skipSpace();
  } while (rest.find_first_of("'\"rRuU") == 0);
  return json::isUTF8(text) ? text : json::fixUTF8(text);
}

bool Parser::appendString(std::string &text) {
  bool isRaw = rest.consume_front_insensitive("r");
  if (!isRaw)
    rest.consume_front_insensitive("u");
  for (StringRef delimiter : {"'''", R"(""")", "'", "\""}) {
    if (!rest.consume_front(delimiter))
      continue;
    while (!rest.consume_front(delimiter)) {
      if (rest.empty())
        return false;
      if (!isRaw && rest.consume_front("\\\n"))
        continue;
      char c = rest.front();
      rest = rest.drop_front();
      text += c == '\\' && !isRaw ? takeEscaped() : c;
    }
    return true;
  }
  return false;
}

/// Decodes what follows a backslash, if it is an ASCII character's number or a
/// delimiter. Other escapes stay as they are, since no key or type has them.
char Parser::takeEscaped() {
  struct Form {
    StringRef letter;
    size_t digits;
    unsigned radix;
  };
  for (auto [letter, digits, radix] :
       {Form{"x", 2, 16}, {"u", 4, 16}, {"U", 8, 16}, {"", 3, 8}}) {
    if (!rest.starts_with(letter))
      continue;
    StringRef field = rest.substr(letter.size(), digits);
    unsigned code = 0;
    if (field.consumeInteger(radix, code) || code > 127)
      break;
    rest = rest.drop_front(field.begin() - rest.begin());
    return static_cast<char>(code);
  }
  for (StringRef literal : {"\\", "'", "\""})
    if (rest.consume_front(literal))
      return literal.front();
  return '\\';
}

Expected<json::Value> topos::parsePythonLiteral(StringRef text) {
  Parser parser{text};
  Parser::Result value = parser.parseValue();
  parser.skipSpace();
  if (!value || !parser.rest.empty())
    return createStringError("malformed at " + quote(parser.rest.rtrim()));
  return std::move(*value);
}
