//===- CacheFolder.cpp - Files that only this user can have written -------===//

#include "JIT/CacheFolder.h"
#include "Support/OutputFiles.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <tuple>
#include <unistd.h>

using namespace llvm;
using namespace topos;

/// Whether the file is this user's, and has none of the `denied` permissions.
static bool isOwn(int descriptor, mode_t denied) {
  struct stat status = {};
  return fstat(descriptor, &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & denied) == 0;
}

CacheFolder::CacheFolder(int parent, const char *name, int flags)
    : stream(fdopendir(openat(parent, name, O_DIRECTORY | O_CLOEXEC | flags)),
             closedir) {}

std::optional<CacheFolder> CacheFolder::open(const std::string &path) {
  if (sys::fs::create_directories(path, /*IgnoreExisting=*/true,
                                  sys::fs::owner_all))
    return std::nullopt;
  CacheFolder folder(AT_FDCWD, path.c_str(), 0);
  if (!isOwn(folder.getDescriptor(), S_IWOTH))
    return std::nullopt;
  // With a umask of 002, the group can write to each folder that a user makes.
  if (!isOwn(folder.getDescriptor(), S_IWGRP)) {
    const char *inner = "topos-private";
    mkdirat(folder.getDescriptor(), inner, S_IRWXU);
    folder = CacheFolder(folder.getDescriptor(), inner, O_NOFOLLOW);
  }
  if (!isOwn(folder.getDescriptor(), S_IWGRP | S_IWOTH))
    return std::nullopt;
  return folder;
}

std::optional<std::string> CacheFolder::read(const std::string &name) const {
  int file = openat(getDescriptor(), name.c_str(),
                    O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0)
    return std::nullopt;
  scope_exit closing([&] { close(file); });
  struct stat status = {};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
      !isOwn(file, S_IWGRP | S_IWOTH))
    return std::nullopt;
  // Not mapped, since a file that shrank would then raise a signal.
  auto contents = MemoryBuffer::getOpenFile(file, name, status.st_size,
                                            /*RequiresNullTerminator=*/true,
                                            /*IsVolatile=*/true);
  if (!contents)
    return std::nullopt;
  return (*contents)->getBuffer().str();
}

void CacheFolder::write(const std::string &name, StringRef contents) const {
  consumeError(OutputFiles::writePrivate(
      getDescriptor(), name, [&](raw_ostream &stream) { stream << contents; }));
}

void CacheFolder::markUsed(const std::string &name) const {
  utimensat(getDescriptor(), name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

void CacheFolder::remove(const std::string &name) const {
  unlinkat(getDescriptor(), name.c_str(), 0);
}

std::vector<CacheFolder::File> CacheFolder::list(StringRef prefix) const {
  std::vector<File> files;
  rewinddir(stream.get());
  while (const dirent *entry = readdir(stream.get())) {
    struct stat status = {};
    if (StringRef(entry->d_name).starts_with(prefix) &&
        fstatat(getDescriptor(), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ==
            0)
      files.push_back({entry->d_name, static_cast<uint64_t>(status.st_size),
                       status.st_mtim});
  }
  sort(files, [](const File &lhs, const File &rhs) {
    return std::tie(lhs.lastUse.tv_sec, lhs.lastUse.tv_nsec) >
           std::tie(rhs.lastUse.tv_sec, rhs.lastUse.tv_nsec);
  });
  return files;
}
