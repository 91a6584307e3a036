//===- Checkpoint.cpp - Weights in a file, in shards or a folder ----------===//

#include "Tensor/Checkpoint.h"
#include "Tensor/Json.h"
#include "Tensor/Storage.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

#include <utility>

using namespace llvm;
using namespace topos;

static std::string joinPath(StringRef folder, StringRef name) {
  SmallString<128> path(folder);
  sys::path::append(path, name);
  return std::string(path);
}

Expected<Checkpoint> Checkpoint::open(StringRef path) {
  if (sys::fs::is_directory(path))
    return openFolder(path);
  return path.ends_with_insensitive(".json") ? openIndex(path) : openFile(path);
}

Expected<Checkpoint> Checkpoint::openFile(StringRef path) {
  Expected<Safetensors> file = Safetensors::open(path);
  if (!file)
    return file.takeError();
  Checkpoint checkpoint(path);
  for (StringRef name : file->getNames())
    checkpoint.homes.emplace(name, path);
  checkpoint.files.emplace(path, std::move(*file));
  return checkpoint;
}

/// An index comes with a download, so it may not name the user's other files.
static bool staysInFolder(StringRef name) {
  return !name.empty() && !name.contains('\0') &&
         sys::path::is_relative(name) && !is_contained(split(name, '/'), "..");
}

Expected<Checkpoint> Checkpoint::openIndex(StringRef path) {
  Expected<std::unique_ptr<MemoryBuffer>> buffer = openBinaryFile(path);
  if (!buffer)
    return buffer.takeError();
  StringRef text = (*buffer)->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  Expected<json::Value> index = parseJson(text);
  if (!index)
    return cannotRead(path, "the index " + toString(index.takeError()));
  const json::Object *fields = index->getAsObject();
  const json::Object *map = fields ? fields->getObject("weight_map") : nullptr;
  if (!map)
    return cannotRead(path, "it has no 'weight_map', so it is not the index "
                            "of a sharded checkpoint");

  Checkpoint checkpoint(path);
  // Links are not followed: in the hub's cache they lead away from the shards.
  StringRef folder = sys::path::parent_path(path);
  for (const auto &[name, shard] : *map) {
    std::optional<StringRef> file = shard.getAsString();
    if (!file || !staysInFolder(*file))
      return cannotRead(path, "the shard of " + quote(name) +
                                  " must be a file in the index's folder");
    checkpoint.homes[name.str()] =
        joinPath(folder.empty() ? "." : folder, *file);
  }
  return checkpoint;
}

/// The names in a folder that are not hidden, in order.
static Expected<std::vector<std::string>> listFolder(StringRef path) {
  std::vector<std::string> names;
  std::error_code error;
  for (sys::fs::directory_iterator entry(path, error), end;
       !error && entry != end; entry.increment(error))
    if (StringRef name = sys::path::filename(entry->path());
        !name.starts_with("."))
      names.emplace_back(name);
  if (error)
    return cannotRead(path, error);
  sort(names);
  return names;
}

static SmallVector<std::string> matching(ArrayRef<std::string> names,
                                         StringRef pattern) {
  Regex regex(pattern);
  return filter_to_vector(names,
                          [&](StringRef name) { return regex.match(name); });
}

static Error holdsNoCheckpoint(StringRef path, ArrayRef<std::string> names) {
  if (auto shards = matching(names, R"(\.safetensors$)"); !shards.empty())
    return cannotRead(path, "it holds the shard " + quote(shards.front()) +
                                ", but no index such as "
                                "'model.safetensors.index.json'");
  if (auto pickles = matching(names, R"(\.(bin|pt|pth|ckpt)$)");
      !pickles.empty())
    return cannotRead(path, "it holds no safetensors file, and " +
                                quote(pickles.front()) + " looks like " +
                                kPickleAdvice);
  return cannotRead(path, "neither a .safetensors file nor an index of such "
                          "files is directly in this folder");
}

Expected<Checkpoint> Checkpoint::openFolder(StringRef path) {
  Expected<std::vector<std::string>> names = listFolder(path);
  if (!names)
    return names.takeError();

  // The choices are the indexes, and the files that are no shards.
  SmallVector<std::string> choices = matching(*names, R"(\.safetensors$)");
  for (StringRef shard : matching(choices, R"([0-9]-of-[0-9]+\.)"))
    erase(choices, shard);
  for (const std::string &name :
       matching(*names, R"(\.safetensors\.index(\..+)?\.json$)")) {
    Expected<Checkpoint> index = openIndex(joinPath(path, name));
    if (!index)
      return index;
    erase_if(choices, [&](StringRef file) {
      return is_contained(make_second_range(index->homes),
                          joinPath(path, file));
    });
    choices.push_back(name);
  }
  if (choices.empty())
    return holdsNoCheckpoint(path, *names);

  // Adapters and copies in other precisions lie beside the model's own file.
  if (auto usual = matching(choices, R"(^model\.safetensors(\.index\.json)?$)");
      !usual.empty())
    choices = usual;
  if (choices.size() > 1)
    return cannotRead(path, "it holds several checkpoints, so give the path "
                            "of one: " +
                                join(map_range(choices, quote), ", "));
  std::string chosen = joinPath(path, choices.front());
  return StringRef(chosen).ends_with(".json") ? openIndex(chosen)
                                              : openFile(chosen);
}

std::vector<StringRef> Checkpoint::getNames() const {
  auto names = make_first_range(homes);
  return {names.begin(), names.end()};
}

Expected<const Safetensors &> Checkpoint::findFile(StringRef name) {
  auto home = homes.find(name);
  if (home == homes.end())
    return noSuchEntry(path, name, getNames());
  const std::string &shard = home->second;
  if (auto known = files.find(shard); known != files.end())
    return known->second;

  if (!sys::fs::exists(shard))
    return createStringError(
        std::make_error_code(std::errc::no_such_file_or_directory),
        "'" + toPrintable(path) + "' has " + quote(name) + " in the shard '" +
            toPrintable(shard) + "', which is missing");
  Expected<Safetensors> file = Safetensors::open(shard);
  if (!file)
    return file.takeError();
  return files.emplace(shard, std::move(*file)).first->second;
}

Expected<Tensor> Checkpoint::read(StringRef name) {
  Expected<const Safetensors &> file = findFile(name);
  if (!file)
    return file.takeError();
  return file->read(name);
}
