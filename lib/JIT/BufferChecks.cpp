//===- BufferChecks.cpp - Keeping a call's buffers apart ------------------===//

#include "JIT/Steps.h"
#include "Source/Entry.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/StringSaver.h"

#include <algorithm>
#include <array>

using namespace llvm;
using namespace topos;

BufferChecker::BufferChecker(const Signature &signature) {
  StringSaver saver(names);
  auto add = [&](const Twine &subject, const TensorSpec &spec, bool isWritten) {
    uses.push_back(
        {saver.save(subject + " in buffer " + Twine(uses.size())).data(),
         cantFail(spec.computeByteSize()),
         static_cast<uint32_t>(getByteWidth(spec.elementType)), isWritten});
  };
  for (auto [position, argument] : enumerate(signature.arguments))
    add(describeArgument(signature.name, position, argument.parameter),
        argument.spec, /*isWritten=*/false);
  for (auto [position, result] : enumerate(signature.results)) {
    if (result.inPlace) {
      uses[*result.inPlace].isWritten = true;
      uses.emplace_back();
    } else {
      add("result " + Twine(position) + " of @" + signature.name, result.spec,
          /*isWritten=*/true);
    }
  }
}

Error BufferChecker::check(void *const *buffers) const {
  std::array<char, 4096> message;
  topos_context context = {};
  context.message = message.data();
  context.message_size = message.size();
  if (toposCheckBuffers(uses.data(), uses.size(), buffers, &context))
    return Error::success();
  return createStringError(message.data());
}

static ToposSpan getSpan(ArrayRef<Tensor> arguments, size_t position) {
  auto begin = reinterpret_cast<uintptr_t>(arguments[position].getData());
  return {begin, begin + arguments[position].getByteSize(), position};
}

Error topos::separateArguments(const Signature &signature,
                               MutableArrayRef<Tensor> arguments) {
  SmallVector<ToposSpan, 16> written;
  for (const Signature::Result &result : signature.results)
    if (result.inPlace && arguments[*result.inPlace].getNumElements() != 0)
      written.push_back(getSpan(arguments, *result.inPlace));
  if (const ToposSpan *pair = toposSortSpans(written.data(), written.size())) {
    auto [earlier, later] = std::minmax(pair[0].position, pair[1].position);
    return createStringError(
        describeArgument(signature.name, later, std::nullopt) +
        " overlaps argument " + Twine(earlier) +
        ", and both are updated in place");
  }

  for (auto [position, argument] : enumerate(arguments)) {
    if (argument.getNumElements() == 0)
      continue;
    const ToposSpan *target = toposFindOverlap(written.data(), written.size(),
                                               getSpan(arguments, position));
    if (target && target->position != position)
      if (Error error = argument.clone().moveInto(argument))
        return error;
  }
  return Error::success();
}
