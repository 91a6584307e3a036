/*===- Json.h - Reading JSON from front to back -------------------*- C -*-===*\
|*                                                                            *|
|* After the first mistake in the text, every function reads nothing, so a    *|
|* caller checks once, at the end.                                            *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef TOPOS_LIB_RUNTIME_JSON_H
#define TOPOS_LIB_RUNTIME_JSON_H

#include "Libc.h"

/// Bytes that need not end with a null, and may hold one.
typedef struct ToposText {
  const char *data;
  size_t size;
} ToposText;

static inline ToposText toposMakeText(const char *string) {
  return (ToposText){string, strlen(string)};
}

/// Orders texts as `strcmp` would.
static inline int toposCompareTexts(ToposText a, ToposText b) {
  size_t shared = a.size < b.size ? a.size : b.size;
  int order = shared ? memcmp(a.data, b.data, shared) : 0;
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool toposIsText(ToposText text, const char *string) {
  return toposCompareTexts(text, toposMakeText(string)) == 0;
}

/// The text that is still to be read. Strings are decoded where they lie.
typedef struct ToposJson {
  char *next, *end;
  bool hasFailed;
} ToposJson;

/// The first character of the next value, or a null.
char toposPeekJson(ToposJson *json);

/// Steps to element `position` of an array, or past its end and returns false.
bool toposNextJsonElement(ToposJson *json, size_t position);

/// Likewise steps to the value of a member of an object.
bool toposNextJsonMember(ToposJson *json, size_t position, ToposText *key);

/// Returns a reader of the string's contents, which may be JSON themselves.
ToposJson toposEnterJsonString(ToposJson *json);
ToposText toposReadJsonString(ToposJson *json);

/// Reads an integer from 0 to INT64_MAX.
int64_t toposReadJsonCount(ToposJson *json);

void toposSkipJsonValue(ToposJson *json);

/// Whether the text was right, and only white space is left.
bool toposFinishJson(ToposJson *json);

#endif /* TOPOS_LIB_RUNTIME_JSON_H */
