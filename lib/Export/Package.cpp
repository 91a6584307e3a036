//===- Package.cpp - From an object to a library file ---------------------===//

#include "Export/Library.h"
#include "Support/OutputFiles.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Host.h"

#include <vector>

using namespace llvm;
using namespace topos;

/// A C compiler and its first arguments. It knows where the C library is.
static Expected<std::vector<std::string>> findLinker(const Triple &triple) {
  std::string setting = sys::Process::GetEnv("CC").value_or("");
  SmallVector<StringRef> words;
  SplitString(setting, words);

  std::string cross = (triple.getArchName() + "-linux-gnu-gcc").str();
  SmallVector<StringRef> candidates = {"cc", "gcc", "clang", "clang-22"};
  if (!words.empty())
    candidates = {words.front()};
  else if (triple.getArch() != Triple(sys::getProcessTriple()).getArch())
    candidates = {cross};
  for (StringRef candidate : candidates) {
    if (ErrorOr<std::string> path = sys::findProgramByName(candidate)) {
      std::vector<std::string> command = {*path};
      for (size_t i = 1; i < words.size(); ++i)
        command.push_back(words[i].str());
      return command;
    }
  }
  return createStringError("a shared library is linked by a C compiler, and '" +
                           candidates.front() +
                           "' was not found; set CC, or write a .a or a .o");
}

static std::string readIfPresent(StringRef path) {
  auto file = MemoryBuffer::getFile(path);
  return file ? (*file)->getBuffer().str() : "";
}

Expected<std::string> topos::makeSharedLibrary(StringRef object,
                                               const Triple &triple) {
  Expected<std::vector<std::string>> linker = findLinker(triple);
  if (!linker)
    return linker.takeError();

  // The linker sees only names of our own making.
  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("topos", folder))
    return createStringError(error, "cannot make a temporary folder: " +
                                        error.message());
  scope_exit removal([&] {
    consumeError(errorCodeToError(sys::fs::remove_directories(folder)));
  });
  std::string input = (folder + "/model.o").str();
  std::string output = (folder + "/model.so").str();
  std::string log = (folder + "/log").str();
  if (Error error =
          OutputFiles::write(input, [&](raw_ostream &out) { out << object; }))
    return error;

  SmallVector<StringRef> command(linker->begin(), linker->end());
  command.append(
      {"-shared", "-o", output, input, "-Wl,--as-needed", "-lm", "-pthread"});
  std::string problem;
  int status = sys::ExecuteAndWait(
      command.front(), command, /*Env=*/std::nullopt,
      {StringRef(), StringRef(log), StringRef(log)}, /*SecondsToWait=*/0,
      /*MemoryLimit=*/0, &problem);
  std::string library = readIfPresent(output);
  if (status != 0 || library.empty())
    return createStringError("linking with " + command.front() + " failed\n" +
                             StringRef(problem + readIfPresent(log)).rtrim());
  return library;
}
