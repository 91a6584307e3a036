//===- OutputFiles.h - Files written whole or not at all --------*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_OUTPUTFILES_H
#define TOPOS_LIB_SUPPORT_OUTPUTFILES_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <fcntl.h>
#include <optional>
#include <string>
#include <vector>

namespace topos {

/// A set of files that appear together. Each is written beside its destination
/// and moved there by `commit`; until then, earlier files are as they were.
/// An error that comes from the file system carries its code.
class OutputFiles {
public:
  using Writer = llvm::function_ref<void(llvm::raw_ostream &)>;

  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  /// Removes whatever was not committed.
  ~OutputFiles();

  /// Prepares the file at `path`. "-" is standard output.
  llvm::Error add(llvm::StringRef path, Writer write, bool executable = false);
  /// Waits until the prepared files are on the disk, so that after `commit` a
  /// loss of power leaves each either as it was or complete.
  llvm::Error sync();
  llvm::Error commit();

  /// Writes a single file.
  static llvm::Error write(llvm::StringRef path, Writer write);
  /// Puts a file that only this user can open in place of whatever is called
  /// `name` in the open `folder`, even a link.
  static llvm::Error writePrivate(int folder, const std::string &name,
                                  Writer write);

private:
  llvm::Error addRegular(llvm::StringRef path, const std::string &destination,
                         Writer write, mode_t mode,
                         std::optional<llvm::sys::fs::perms> permissions);

  struct Pending {
    std::string path;
    /// Empty for a pipe or a device, whose `contents` wait in memory.
    std::string temporary;
    std::string contents;
    /// The file's descriptor for as long as it has no name.
    int unnamed = -1;
  };
  std::vector<Pending> pending;
  /// Where relative paths start.
  int folder = AT_FDCWD;
};

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_OUTPUTFILES_H
