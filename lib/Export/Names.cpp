//===- Names.cpp - The names that C and C++ have taken --------------------===//

#include "Export/Interface.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Support/Regex.h"
#include "llvm/TargetParser/Triple.h"

#include <dlfcn.h>

using namespace llvm;

/// Those of C23 and C++26, with GNU's.
static constexpr StringLiteral kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch "
    "char char8_t char16_t char32_t class co_await co_return co_yield compl "
    "concept const const_cast consteval constexpr constinit continue "
    "contract_assert decltype default delete do double dynamic_cast else enum "
    "explicit export extern false float for friend goto if inline int long "
    "mutable namespace new noexcept not not_eq nullptr operator or or_eq "
    "private protected public register reinterpret_cast requires restrict "
    "return short signed sizeof static static_assert static_cast struct switch "
    "template this thread_local throw true try typedef typeid typename typeof "
    "typeof_unqual union unsigned using virtual void volatile wchar_t while "
    "xor xor_eq ";

/// What compilers predefine, and what the headers that most programs include
/// define without a prefix.
static constexpr StringLiteral kMacros =
    " linux unix assert complex errno imaginary noreturn stderr stdin stdout "
    "EOF I INFINITY NAN ";

/// What <stddef.h>, <stdint.h> and the exported header itself declare.
static constexpr StringLiteral kDeclaredPattern =
    "^(NULL|offsetof|unreachable|(r?size|ptrdiff|max_align|nullptr|wint)_t|"
    "u?int(_least|_fast)?([0-9]+|max|ptr)_t|"
    "U?INT(_LEAST|_FAST)?([0-9]+|MAX|PTR)_(MIN|MAX|WIDTH|C)|"
    "(PTRDIFF|SIG_ATOMIC|R?SIZE|WCHAR|WINT)_(MIN|MAX|WIDTH)|"
    "TOPOS_.*|topos_context|topos_buffer_info)$";

/// What compilers declare themselves, though no library has such a symbol.
static constexpr StringLiteral kBuiltIn =
    " main std alloca fpclassify isfinite isnormal pow10 signbit va_arg "
    "va_copy va_end va_list va_start ";

static bool isListed(StringRef word, StringRef list) {
  return list.contains((" " + word + " ").str());
}

bool topos::isReserved(StringRef identifier) {
  static const Regex declared(kDeclaredPattern);
  return isListed(identifier, kKeywords) || isListed(identifier, kMacros) ||
         declared.match(identifier);
}

bool topos::isReservedAtFileScope(StringRef identifier) {
  LibFunc function = NotLibFunc;
  return isReserved(identifier) || isListed(identifier, kBuiltIn) ||
         TargetLibraryInfoImpl(Triple("x86_64-linux-gnu"))
             .getLibFunc(identifier, function);
}

bool topos::isInCLibrary(StringRef symbol) {
  // A search of libm covers libc, on which it depends.
  void *library = dlopen("libm.so.6", RTLD_LAZY);
  if (!library)
    return false;
  scope_exit closer([&] { dlclose(library); });
  return dlsym(library, symbol.str().c_str()) != nullptr;
}
