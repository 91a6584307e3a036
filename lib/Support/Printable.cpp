//===- Printable.cpp - Names from files, fit for a terminal ---------------===//

#include "Support/Printable.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

using namespace llvm;

std::string topos::toPrintable(StringRef text) {
  std::string printable;
  for (const UTF8 *begin = text.bytes_begin(); begin != text.bytes_end();) {
    const UTF8 *end = begin;
    UTF32 character = 0;
    if (convertUTF8Sequence(&end, text.bytes_end(), &character,
                            strictConversion) == conversionOK &&
        sys::unicode::isPrintable(static_cast<int>(character))) {
      printable.append(begin, end);
      begin = end;
    } else {
      printable += '\\' + toHex(ArrayRef(begin++, 1));
    }
  }
  return printable;
}
