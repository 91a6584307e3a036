//===- OutputFiles.cpp - Files written whole or not at all ----------------===//
//
// llvm::writeToOutput would do for one file, but it installs signal handlers,
// which a library must not, and it replaces links and devices.
//
//===----------------------------------------------------------------------===//

#include "Support/OutputFiles.h"
#include "Support/Printable.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <filesystem>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>
#include <utility>

using namespace llvm;
using namespace topos;
namespace fs = llvm::sys::fs;

/// Each file with no name holds one of the process's few descriptors.
static constexpr size_t kMostUnnamed = 128;
static constexpr StringLiteral kDescriptors = "/proc/self/fd/";

static Error cannotWrite(StringRef path, const Twine &reason,
                         std::error_code code = inconvertibleErrorCode()) {
  return createStringError(code, "cannot write '" + toPrintable(path) +
                                     "': " + reason);
}

static Error cannotWrite(StringRef path, std::error_code code) {
  return cannotWrite(path, code.message(), code);
}

/// Takes the stream's error, which would otherwise be fatal.
static Error takeError(raw_fd_ostream &stream, StringRef path) {
  std::error_code error = stream.error();
  stream.clear_error();
  return error ? cannotWrite(path, error) : Error::success();
}

/// Whoever opened such a file would not see another that took its place.
static bool isOpenDescriptor(StringRef path) {
  return path == "-" || path == "/dev/stdout" || path == "/dev/stderr" ||
         path.starts_with("/dev/fd/");
}

/// The file that `path` leads to, through links, whether or not it exists.
static std::string resolve(StringRef path) {
  constexpr int kMostLinks = 40;
  std::filesystem::path file(path.str());
  std::error_code error;
  for (int i = 0; i < kMostLinks && is_symlink(file, error); ++i)
    file = file.parent_path() / read_symlink(file, error);
  SmallString<128> resolved;
  if (fs::real_path(file.has_parent_path() ? file.parent_path().c_str() : ".",
                    resolved))
    return file;
  sys::path::append(resolved, file.filename().c_str());
  return std::string(resolved);
}

static std::string getLinkTo(int descriptor) {
  return (kDescriptors + Twine(descriptor)).str();
}

OutputFiles::~OutputFiles() {
  for (const Pending &file : pending) {
    if (file.unnamed >= 0)
      ::close(file.unnamed);
    else if (!file.temporary.empty())
      ::unlinkat(folder, file.temporary.c_str(), 0);
  }
}

Error OutputFiles::add(StringRef path, Writer write, bool executable) {
  if (path.empty())
    return cannotWrite(path, "the name is empty",
                       make_error_code(std::errc::no_such_file_or_directory));
  fs::file_status status;
  bool exists = path != "-" && !fs::status(path, status);
  if (exists && fs::is_directory(status))
    return cannotWrite(path, "it is a folder",
                       make_error_code(std::errc::is_a_directory));
  if (isOpenDescriptor(path) || (exists && !fs::is_regular_file(status))) {
    raw_string_ostream stream(
        pending.emplace_back(Pending{path.str(), "", ""}).contents);
    write(stream);
    return Error::success();
  }
  if (exists && !fs::can_write(path))
    return cannotWrite(path, "it is read-only",
                       make_error_code(std::errc::permission_denied));

  std::string destination = resolve(path);
  for (const Pending &file : pending)
    if (file.path == destination)
      return cannotWrite(path, "it is named as two different outputs");
  return addRegular(path, destination, write,
                    executable ? fs::all_all : fs::all_read | fs::all_write,
                    exists ? std::optional(status.permissions())
                           : std::nullopt);
}

Error OutputFiles::addRegular(StringRef path, const std::string &destination,
                              Writer write, mode_t mode,
                              std::optional<fs::perms> permissions) {
  std::string parent = destination.substr(0, destination.rfind('/') + 1);
  std::string temporary =
      formatv("{0}.topos-{1}-{2:x-}", parent, sys::Process::getProcessId(),
              sys::Process::GetRandomNumber());
  // Where it can, the file has no name yet, so that a kill leaves nothing.
  constexpr int kFlags = O_WRONLY | O_CLOEXEC;
  bool isUnnamed = pending.size() < kMostUnnamed && fs::exists(kDescriptors);
  int unnamed = isUnnamed ? ::openat(folder, (parent + ".").c_str(),
                                     kFlags | O_TMPFILE, mode)
                          : -1;
  int descriptor = unnamed >= 0 ? unnamed
                                : ::openat(folder, temporary.c_str(),
                                           kFlags | O_CREAT | O_EXCL, mode);
  if (descriptor < 0)
    return cannotWrite(path, errnoAsErrorCode());
  pending.push_back({destination, temporary, "", unnamed});

  raw_fd_ostream stream(descriptor, /*shouldClose=*/unnamed < 0);
  // Some file systems have no permissions, which is no reason to fail.
  if (permissions)
    ::fchmod(descriptor, *permissions);
  write(stream);
  if (unnamed < 0)
    stream.close();
  else
    stream.flush();
  return takeError(stream, path);
}

Error OutputFiles::sync() {
  for (const Pending &file : pending) {
    if (file.temporary.empty())
      continue;
    std::string name =
        file.unnamed >= 0 ? getLinkTo(file.unnamed) : file.temporary;
    int descriptor = ::open(name.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
      return cannotWrite(file.path, errnoAsErrorCode());
    scope_exit closer([&] { ::close(descriptor); });
    if (::fsync(descriptor) != 0)
      return cannotWrite(file.path, errnoAsErrorCode());
  }
  return Error::success();
}

Error OutputFiles::commit() {
  // Streams go first, as they are what can still fail.
  for (const Pending &file : pending) {
    if (!file.temporary.empty())
      continue;
    std::error_code error;
    raw_fd_ostream stream(file.path, error);
    if (error)
      return cannotWrite(file.path, error);
    stream << file.contents;
    stream.flush();
    if (Error failure = takeError(stream, file.path))
      return failure;
  }
  // A link cannot replace a file, so each goes by its temporary name first.
  for (Pending &file : pending)
    if (file.unnamed >= 0 &&
        (::linkat(AT_FDCWD, getLinkTo(file.unnamed).c_str(), folder,
                  file.temporary.c_str(), AT_SYMLINK_FOLLOW) != 0 ||
         ::close(std::exchange(file.unnamed, -1)) != 0))
      return cannotWrite(file.path, errnoAsErrorCode());
  for (const Pending &file : pending)
    if (!file.temporary.empty() && ::renameat(folder, file.temporary.c_str(),
                                              folder, file.path.c_str()) != 0)
      return cannotWrite(file.path, errnoAsErrorCode());
  pending.clear();
  return Error::success();
}

Error OutputFiles::write(StringRef path, Writer write) {
  OutputFiles files;
  if (Error error = files.add(path, write))
    return error;
  return files.commit();
}

Error OutputFiles::writePrivate(int folder, const std::string &name,
                                Writer write) {
  OutputFiles files;
  files.folder = folder;
  if (Error error = files.addRegular(name, name, write, S_IRUSR | S_IWUSR, {}))
    return error;
  return files.commit();
}
