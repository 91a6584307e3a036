//===- Training.cpp - Telling layers that they are training ---------------===//

#include "topos/NN/Training.h"

#include "Tape/TapeState.h"

using namespace topos;
using namespace topos::detail;

static thread_local Training *innermost = nullptr;

Training::Training(Tape tape, TapeValue key)
    : tape(std::move(tape)), key(std::move(key)),
      outer(std::exchange(innermost, this)) {}

Training::~Training() {
  Training **link = &innermost;
  while (*link != this)
    link = &(*link)->outer;
  *link = outer;
}

Training *Training::find(const TapeValue &value) {
  Training *training = innermost;
  while (training && &TapeState::of(training->tape) != TapeState::of(value))
    training = training->outer;
  return training && !training->isPause ? training : nullptr;
}

TapeValue Training::nextKey() {
  return nn::foldIn(key, nn::makeKey(tape, ++keysTaken));
}

template <typename Updates>
static auto findUpdate(Updates &updates, Symbol buffer) {
  return llvm::find_if(updates, [&](const Tape::Output &update) {
    return update.over->getSymbol() == buffer;
  });
}

void Training::update(Symbol buffer, TapeValue value) {
  auto earlier = findUpdate(updates, buffer);
  if (earlier != updates.end())
    earlier->value = std::move(value);
  else
    updates.emplace_back(std::move(value), tape.resolve(buffer));
}

TapeValue Training::read(Symbol buffer) const {
  auto update = findUpdate(updates, buffer);
  return update != updates.end() ? update->value : tape.resolve(buffer);
}

Error Training::assignBuffers() {
  // An assignment changes all that is computed from it, so it comes last.
  std::vector<Tensor> tensors;
  for (const Tape::Output &update : updates)
    if (Error error = tape.value(update.value).moveInto(tensors.emplace_back()))
      return error;
  for (auto [update, tensor] : llvm::zip_equal(updates, tensors))
    if (Error error = tape.assign(*update.over, tensor))
      return error;
  updates.clear();
  return Error::success();
}
