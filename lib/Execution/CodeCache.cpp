//===- CodeCache.cpp - Machine code kept on disk --------------------------===//
//
// An entry is a file named by its key. It holds a digest of the key and of what
// follows, which is each object after its length. Entries are renamed into
// place, so processes need no lock to share them.
//
//===----------------------------------------------------------------------===//

#include "CodeCache.h"
#include "topos/Tensor/OutputFiles.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <chrono>
#include <link.h>
#include <optional>
#include <unistd.h>
#include <utime.h>

using namespace llvm;
using namespace topos;
namespace fs = llvm::sys::fs;

/// Pruning looks at every entry, so their number is bounded too.
static constexpr uint64_t kMostEntries = 2000;

static std::string getSetting(StringRef name, StringRef otherwise) {
  std::string value = sys::Process::GetEnv(name).value_or("");
  return value.empty() ? otherwise.str() : value;
}

static Expected<CachePruningPolicy> getPolicy() {
  std::string size = getSetting("TOPOS_CACHE_SIZE", "256m");
  std::optional<CachePruningPolicy> policy =
      expectedToOptional(parseCachePruningPolicy("cache_size_bytes=" + size));
  if (!policy || !all_of(size, isAlnum))
    return createStringError("TOPOS_CACHE_SIZE=" + size +
                             ": give a size such as 500m or 2g, or 0 for no "
                             "cache");
  policy->Interval = std::chrono::seconds(0);
  policy->MaxSizeFiles = kMostEntries;
  return *policy;
}

/// Entries are run as code, so a folder that others can write to is not used.
static std::optional<std::string> openFolder() {
  SmallString<128> standard;
  if (sys::path::cache_directory(standard))
    sys::path::append(standard, "topos");
  std::string folder = getSetting("TOPOS_CACHE_DIR", standard);
  fs::file_status status;
  if (folder.empty() ||
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all) ||
      fs::status(folder, status) || status.getUser() != geteuid() ||
      (status.permissions() & fs::others_write))
    return std::nullopt;
  return folder;
}

/// The linker's hash of the program or library that holds this compiler. Unlike
/// a version number, it changes with every change to the compiler. Empty if the
/// linker made none.
static std::string getBuildId() {
  std::string id;
  auto visit = [](dl_phdr_info *object, size_t, void *result) -> int {
    ArrayRef segments(object->dlpi_phdr, object->dlpi_phnum);
    auto ours = reinterpret_cast<uintptr_t>(&getBuildId) - object->dlpi_addr;
    if (none_of(segments, [&](const auto &segment) {
          return segment.p_type == PT_LOAD &&
                 ours - segment.p_vaddr < segment.p_memsz;
        }))
      return 0;
    // A note has the sizes of its name and its value, its type, then those two.
    constexpr auto kTypeAndName = StringLiteral::withInnerNUL("\3\0\0\0GNU\0");
    for (const auto &segment : segments) {
      if (segment.p_type != PT_NOTE)
        continue;
      StringRef notes(
          reinterpret_cast<const char *>(object->dlpi_addr + segment.p_vaddr),
          segment.p_memsz);
      size_t at = notes.find(kTypeAndName, /*From=*/8);
      if (at != StringRef::npos)
        *static_cast<std::string *>(result) =
            notes.substr(at + kTypeAndName.size(),
                         support::endian::read32le(notes.data() + at - 4));
    }
    return 1;
  };
  dl_iterate_phdr(visit, &id);
  return id;
}

static std::string digest(StringRef first, StringRef second = {}) {
  BLAKE3 hasher;
  hasher.update(first);
  hasher.update(second);
  return toHex(hasher.final<20>(), /*LowerCase=*/true);
}

static std::optional<std::string> getKey(mlir::ModuleOp module,
                                         const CodegenOptions &options,
                                         const topos::Target &target) {
  std::string text = getBuildId();
  if (text.empty())
    return std::nullopt;
  raw_string_ostream stream(text);
  stream << " " LLVM_VERSION_STRING " " << target.triple << ' ' << target.cpu
         << ' ' << target.features << ' ' << target.l2CacheBytes << ' '
         << static_cast<int>(options.numerics) << options.profile;
  if (failed(mlir::writeBytecodeToFile(module, stream)))
    return std::nullopt;
  return digest(text);
}

std::string topos::packObjects(const Objects &objects) {
  std::string bytes;
  raw_string_ostream stream(bytes);
  for (const std::string &object : objects) {
    support::endian::write<uint64_t>(stream, object.size(), endianness::little);
    stream << object;
  }
  return bytes;
}

std::optional<Objects> topos::unpackObjects(StringRef bytes) {
  Objects objects;
  while (bytes.size() >= sizeof(uint64_t)) {
    uint64_t size = support::endian::read64le(bytes.data());
    bytes = bytes.drop_front(sizeof(uint64_t));
    if (size > bytes.size())
      return std::nullopt;
    objects.emplace_back(bytes.take_front(size));
    bytes = bytes.drop_front(size);
  }
  return bytes.empty() ? std::optional(std::move(objects)) : std::nullopt;
}

static std::optional<Objects> readEntry(const std::string &path,
                                        StringRef key) {
  // Not mapped, since a file that shrank would then raise a signal.
  auto file = MemoryBuffer::getFile(path, /*IsText=*/false,
                                    /*RequiresNullTerminator=*/true,
                                    /*IsVolatile=*/true);
  if (!file)
    return std::nullopt;
  StringRef rest = (*file)->getBuffer().substr(key.size());
  if (!(*file)->getBuffer().starts_with(digest(key, rest)))
    return std::nullopt;
  // Pruning goes by the time of access, which a file system need not keep.
  utime(path.c_str(), nullptr);
  return unpackObjects(rest);
}

static void writeEntry(StringRef path, StringRef key, const Objects &objects,
                       uint64_t mostBytes) {
  std::string contents = packObjects(objects);
  // One that cannot fit would push out all others, and then itself.
  if (key.size() + contents.size() <= mostBytes)
    consumeError(OutputFiles::write(path, [&](raw_ostream &file) {
      file << digest(key, contents) << contents;
    }));
}

Expected<Objects>
topos::compileThroughCache(mlir::ModuleOp module, const CodegenOptions &options,
                           const Target &target,
                           function_ref<Expected<Objects>()> compile) {
  Expected<CachePruningPolicy> policy = getPolicy();
  if (!policy)
    return policy.takeError();
  std::optional<std::string> folder =
      policy->MaxSizeBytes == 0 ? std::nullopt : openFolder();
  std::optional<std::string> key =
      folder ? getKey(module, options, target) : std::nullopt;
  if (!key)
    return compile();

  // pruneCache removes only files with this prefix.
  std::string path = *folder + "/llvmcache-" + *key;
  if (std::optional<Objects> objects = readEntry(path, *key))
    return std::move(*objects);
  Expected<Objects> objects = compile();
  if (objects) {
    writeEntry(path, *key, *objects, policy->MaxSizeBytes);
    pruneCache(*folder, *policy);
  }
  return objects;
}
