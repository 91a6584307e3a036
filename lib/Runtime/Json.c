/*===- Json.c - Reading JSON from front to back ---------------------------===*\
|*                                                                            *|
|* The grammar is that of RFC 8259.                                           *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#include "Json.h"

/// The safetensors library's limit. It keeps a file from exhausting the stack.
enum { kDeepestJson = 128 };

static bool requireJson(ToposJson *json, bool condition) {
  json->hasFailed |= !condition;
  return !json->hasFailed;
}

static char peekCharacter(const ToposJson *json) {
  return json->hasFailed || json->next == json->end ? '\0' : *json->next;
}

/// Takes the next character if it is one of `choices`, or returns a null.
static char takeOneOf(ToposJson *json, const char *choices) {
  char next = peekCharacter(json);
  return next && strchr(choices, next) ? *json->next++ : '\0';
}

char toposPeekJson(ToposJson *json) {
  while (takeOneOf(json, " \t\r\n"))
    continue;
  return peekCharacter(json);
}

static bool takeToken(ToposJson *json, const char *token) {
  size_t size = strlen(token);
  if (!toposPeekJson(json) || (size_t)(json->end - json->next) < size ||
      memcmp(json->next, token, size) != 0)
    return false;
  json->next += size;
  return true;
}

static bool stepToItem(ToposJson *json, size_t position, const char *opening,
                       const char *closing) {
  if (position == 0 && !requireJson(json, takeToken(json, opening)))
    return false;
  return !takeToken(json, closing) &&
         requireJson(json, position == 0 || takeToken(json, ","));
}

bool toposNextJsonElement(ToposJson *json, size_t position) {
  return stepToItem(json, position, "[", "]");
}

bool toposNextJsonMember(ToposJson *json, size_t position, ToposText *key) {
  if (!stepToItem(json, position, "{", "}"))
    return false;
  *key = toposReadJsonString(json);
  return requireJson(json, takeToken(json, ":"));
}

static uint32_t readCodeUnit(ToposJson *json) {
  uint32_t unit = 0;
  for (int i = 0; i < 4; ++i) {
    char digit = takeOneOf(json, "0123456789abcdefABCDEF");
    if (!requireJson(json, digit))
      return 0;
    unit = unit << 4 | (digit <= '9' ? digit - '0' : (digit | ' ') - 'a' + 10);
  }
  return unit;
}

/// Reads what follows a backslash, and returns the code point.
static uint32_t readEscape(ToposJson *json) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  char letter = takeOneOf(json, letters);
  if (letter)
    return meanings[strchr(letters, letter) - letters];

  requireJson(json, takeOneOf(json, "u"));
  uint32_t high = readCodeUnit(json);
  if (high < 0xD800 || high > 0xDFFF)
    return high;
  requireJson(json, takeOneOf(json, "\\") && takeOneOf(json, "u"));
  uint32_t low = readCodeUnit(json);
  if (!requireJson(json, high < 0xDC00 && low >= 0xDC00 && low <= 0xDFFF))
    return 0;
  return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

/// Returns the end of what it wrote.
static char *writeUtf8(char *out, uint32_t point) {
  static const unsigned char marks[] = {0x00, 0xC0, 0xE0, 0xF0};
  int rest = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  *out++ = (char)(marks[rest] | point >> 6 * rest);
  while (rest-- > 0)
    *out++ = (char)(0x80 | (point >> 6 * rest & 0x3F));
  return out;
}

ToposJson toposEnterJsonString(ToposJson *json) {
  requireJson(json, takeToken(json, "\""));
  // No escape is shorter than what it stands for, so writing trails reading.
  ToposJson contents = {json->next, json->next, false};
  while (!takeOneOf(json, "\"") &&
         requireJson(json, (unsigned char)peekCharacter(json) >= ' ')) {
    if (takeOneOf(json, "\\"))
      contents.end = writeUtf8(contents.end, readEscape(json));
    else
      *contents.end++ = *json->next++;
  }
  return contents;
}

ToposText toposReadJsonString(ToposJson *json) {
  ToposJson contents = toposEnterJsonString(json);
  return (ToposText){contents.next, contents.end - contents.next};
}

static char takeDigit(ToposJson *json) { return takeOneOf(json, "0123456789"); }

int64_t toposReadJsonCount(ToposJson *json) {
  if (takeToken(json, "0"))
    return 0;
  int64_t count = 0;
  for (char digit; (digit = takeDigit(json));)
    requireJson(json, !__builtin_mul_overflow(count, 10, &count) &&
                          !__builtin_add_overflow(count, digit - '0', &count));
  return requireJson(json, count != 0) ? count : 0;
}

static void skipDigits(ToposJson *json) {
  requireJson(json, takeDigit(json));
  while (takeDigit(json))
    continue;
}

static void skipNumber(ToposJson *json) {
  takeOneOf(json, "-");
  if (!takeOneOf(json, "0"))
    skipDigits(json);
  if (takeOneOf(json, "."))
    skipDigits(json);
  if (takeOneOf(json, "eE")) {
    takeOneOf(json, "+-");
    skipDigits(json);
  }
}

static void skipValueAt(ToposJson *json, int depth) {
  requireJson(json, depth < kDeepestJson);
  ToposText key;
  switch (toposPeekJson(json)) {
  case '"':
    toposReadJsonString(json);
    break;
  case '[':
    for (size_t i = 0; toposNextJsonElement(json, i); ++i)
      skipValueAt(json, depth + 1);
    break;
  case '{':
    for (size_t i = 0; toposNextJsonMember(json, i, &key); ++i)
      skipValueAt(json, depth + 1);
    break;
  default:
    if (!takeToken(json, "null") && !takeToken(json, "true") &&
        !takeToken(json, "false"))
      skipNumber(json);
  }
}

void toposSkipJsonValue(ToposJson *json) { skipValueAt(json, 0); }

bool toposFinishJson(ToposJson *json) {
  toposPeekJson(json);
  return requireJson(json, json->next == json->end);
}
