//===- CodeCache.cpp - Machine code kept on disk --------------------------===//
//
// An entry is a file named by its key. It holds a digest of the key and of what
// follows, which is a static library. Entries are renamed into place, so
// processes need no lock to share them.
//
//===----------------------------------------------------------------------===//

#include "JIT/CacheFolder.h"
#include "JIT/Steps.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <ctime>
#include <link.h>
#include <optional>

using namespace llvm;
using namespace topos;

/// The linker's name for the start of the program or library that we are in.
[[gnu::visibility("hidden")]] extern const ElfW(Ehdr) imageHeader
    asm("__ehdr_start");

/// Pruning looks at every entry, so their number is bounded too.
static constexpr uint64_t kMostEntries = 2000;
static constexpr time_t kSecondsUnused = time_t{7} * 24 * 60 * 60;
static constexpr StringLiteral kPrefix = "llvmcache-";
static constexpr size_t kDigestBytes = 20;

static std::string getSetting(StringRef name, StringRef otherwise) {
  std::string value = sys::Process::GetEnv(name).value_or("");
  return value.empty() ? otherwise.str() : value;
}

static Expected<uint64_t> getMostBytes() {
  std::string size = getSetting("TOPOS_CACHE_SIZE", "256m");
  std::optional<CachePruningPolicy> policy =
      expectedToOptional(parseCachePruningPolicy("cache_size_bytes=" + size));
  if (!policy || !all_of(size, isAlnum))
    return createStringError("TOPOS_CACHE_SIZE=" + size +
                             ": give a size such as 500m or 2g, or 0 for no "
                             "cache");
  return policy->MaxSizeBytes;
}

static std::optional<CacheFolder> openFolder() {
  // The XDG specification has a path that is not absolute ignored.
  SmallString<128> base(getSetting("XDG_CACHE_HOME", ""));
  if (!sys::path::is_absolute(base) && sys::path::home_directory(base))
    sys::path::append(base, ".cache");
  std::string path =
      getSetting("TOPOS_CACHE_DIR",
                 sys::path::is_absolute(base) ? (base + "/topos").str() : "");
  return path.empty() ? std::nullopt : CacheFolder::open(path);
}

/// The linker's hash of the program or library that holds this compiler. Unlike
/// a version number, it changes with every change to the compiler. Empty if the
/// linker made none.
static std::string getBuildId() {
  const auto *image = reinterpret_cast<const char *>(&imageHeader);
  ArrayRef segments(
      reinterpret_cast<const ElfW(Phdr) *>(image + imageHeader.e_phoff),
      imageHeader.e_phnum);
  const auto *first = find_if(
      segments, [](const auto &segment) { return segment.p_type == PT_LOAD; });
  // A note has the sizes of its name and its value, its type, then those two.
  constexpr auto kTypeAndName = StringLiteral::withInnerNUL("\3\0\0\0GNU\0");
  for (const auto &segment : segments) {
    if (segment.p_type != PT_NOTE)
      continue;
    StringRef notes(image + (segment.p_vaddr - first->p_vaddr),
                    segment.p_memsz);
    size_t at = notes.find(kTypeAndName, /*From=*/8);
    if (at != StringRef::npos)
      return notes
          .substr(at + kTypeAndName.size(),
                  support::endian::read32le(notes.data() + at - 4))
          .str();
  }
  return "";
}

static std::string digest(StringRef first, StringRef second = {}) {
  BLAKE3 hasher;
  hasher.update(first);
  hasher.update(second);
  return toHex(hasher.final<kDigestBytes>(), /*LowerCase=*/true);
}

static std::optional<std::string> getKey(mlir::ModuleOp module,
                                         const CodegenOptions &options,
                                         const topos::Target &target) {
  std::string text = getBuildId();
  if (text.empty())
    return std::nullopt;
  raw_string_ostream stream(text);
  stream << " " LLVM_VERSION_STRING " " << target.triple << ' '
         << target.features << ' ' << target.describe() << ' '
         << static_cast<int>(options.numerics) << options.profile
         << options.interruptible;
  if (failed(mlir::writeBytecodeToFile(module, stream)))
    return std::nullopt;
  return digest(text);
}

/// What follows the digest, if the file `name` is a sound entry.
static std::optional<std::string> readEntry(const CacheFolder &folder,
                                            const std::string &name) {
  StringRef key = StringRef(name).drop_front(kPrefix.size());
  std::optional<std::string> file =
      key.size() == 2 * kDigestBytes ? folder.read(name) : std::nullopt;
  if (!file || !StringRef(*file).starts_with(
                   digest(key, StringRef(*file).substr(key.size()))))
    return std::nullopt;
  return file->substr(key.size());
}

/// `llvm::pruneCache` would take other programs' files, and aborts if the
/// folder goes away. LLVM's own caches have names like ours, so only the digest
/// tells that a file is ours to remove.
static void prune(const CacheFolder &folder, uint64_t mostBytes) {
  uint64_t entries = 0, bytes = 0;
  time_t now = std::time(nullptr);
  for (const CacheFolder::File &file : folder.list(kPrefix)) {
    if (now - file.lastUse.tv_sec <= kSecondsUnused && entries < kMostEntries &&
        bytes + file.bytes <= mostBytes) {
      ++entries;
      bytes += file.bytes;
    } else if (readEntry(folder, file.name)) {
      folder.remove(file.name);
    }
  }
}

Error topos::loadThroughCache(mlir::ModuleOp module,
                              const CodegenOptions &options,
                              const Target &target, std::string &library,
                              function_ref<Error()> compile,
                              function_ref<Error()> load) {
  Expected<uint64_t> mostBytes = getMostBytes();
  if (!mostBytes)
    return mostBytes.takeError();
  std::optional<CacheFolder> folder =
      *mostBytes == 0 ? std::nullopt : openFolder();
  std::optional<std::string> key =
      folder ? getKey(module, options, target) : std::nullopt;
  if (!folder || !key) {
    Error error = compile();
    return error ? std::move(error) : load();
  }

  std::string name = (kPrefix + *key).str();
  if (std::optional<std::string> entry = readEntry(*folder, name)) {
    library = std::move(*entry);
    if (!errorToBool(load())) {
      folder->markUsed(name);
      return Error::success();
    }
  }
  if (Error error = compile())
    return error;
  if (Error error = load())
    return error;
  if (key->size() + library.size() <= *mostBytes)
    folder->write(name, digest(*key, library) + library);
  prune(*folder, *mostBytes);
  return Error::success();
}
