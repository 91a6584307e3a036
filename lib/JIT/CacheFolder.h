//===- CacheFolder.h - Files that only this user can have written -*- C++ -*-=//

#ifndef TOPOS_LIB_JIT_CACHEFOLDER_H
#define TOPOS_LIB_JIT_CACHEFOLDER_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <ctime>
#include <dirent.h>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace topos {

/// An open folder. All goes through its descriptor, so moving, replacing or
/// deleting it meanwhile does no harm. What fails is simply left undone.
class CacheFolder {
public:
  struct File {
    std::string name;
    uint64_t bytes;
    timespec lastUse;
  };

  /// Creates the folder if need be. Returns nothing unless it is the user's.
  static std::optional<CacheFolder> open(const std::string &path);

  /// The contents of a plain file that no other user can write to.
  std::optional<std::string> read(const std::string &name) const;
  /// Puts a whole file in place of whatever has the name.
  void write(const std::string &name, llvm::StringRef contents) const;
  void markUsed(const std::string &name) const;
  void remove(const std::string &name) const;
  /// The files whose names start with `prefix`, the last used first.
  std::vector<File> list(llvm::StringRef prefix) const;

private:
  CacheFolder(int parent, const char *name, int flags);
  int getDescriptor() const { return stream ? dirfd(stream.get()) : -1; }

  std::unique_ptr<DIR, int (*)(DIR *)> stream;
};

} // namespace topos

#endif // TOPOS_LIB_JIT_CACHEFOLDER_H
