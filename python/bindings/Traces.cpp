//===- Traces.cpp - Python's traced values as TapeValues ------------------===//
//
// What Python raises here passes through the layer as an exception. No frame of
// LLVM's lies between, as a layer on these values never enters MLIR itself.
//
//===----------------------------------------------------------------------===//

#include "Traces.h"

#include "Arrays.h"
#include "Parts.h"
#include "Tape/Graph.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

using namespace topos;
using namespace topos::python;
using topos::detail::CustomFunction;
using topos::detail::Node;

static nb::object toPython(int64_t integer) { return nb::int_(integer); }
static nb::object toPython(llvm::ArrayRef<int64_t> integers) {
  return nb::tuple(nb::cast(integers.vec()));
}
static nb::object toPython(Flag flag) { return nb::bool_(flag.isSet); }
static nb::object toPython(ElementType type) { return toDtype(type); }
static nb::object toPython(MapKind kind) {
  return nb::cast(stringifyMapKind(kind).str());
}
static nb::object toPython(Predicate predicate) {
  return nb::cast(stringifyPredicate(predicate).str());
}

namespace {
struct TracerNode : Node {
  nb::object tracer;
};

/// Whichever trace is current.
class TraceGraph : public topos::detail::Graph {
public:
  /// It is never destroyed, as its objects would be after the interpreter.
  static TraceGraph &get() {
    static auto *graph = new auto(std::make_shared<TraceGraph>());
    return **graph;
  }

  TapeValue wrap(nb::handle tracer) {
    TensorSpec spec(toElementType(tracer.attr("dtype")),
                    nb::cast<std::vector<int64_t>>(tracer.attr("shape")));
    return toValue(std::make_shared<TracerNode>(
        TracerNode{{shared_from_this(), spec}, nb::borrow(tracer)}));
  }

  TapeValue recordScalar(ElementType type, double number, CallSite) override {
    return wrap(hooks["scalar"](number, toDtype(type)));
  }

  TapeValue recordConstant(const Tensor &tensor, CallSite) override {
    Tensor copy = take(tensor.clone());
    return wrap(hooks["constant"](Array::of(copy).getObject()));
  }

  TapeValue getResult(const TapeValue &sibling, unsigned position,
                      CallSite) override {
    return wrap(hooks["result"](sibling, position));
  }

  TapeValue recordCustom(const CustomFunction &function, const TapeValue &input,
                         CallSite) override {
    // Python is done with both before it returns.
    auto compute = [&](const TapeValue &x) { return function.compute(x); };
    auto pullBack = [&](const TapeValue &x, const TapeValue &result,
                        const TapeValue &seed) {
      return function.pullBack(x, result, seed);
    };
    return wrap(hooks["custom"](function.name, nb::cpp_function(compute),
                                nb::cpp_function(pullBack), input));
  }

  /// The functions of Python that record, by name.
  nb::dict hooks;

protected:
  TapeValue record(llvm::StringRef op, llvm::ArrayRef<TapeOperand> operands,
                   llvm::ArrayRef<TapeAttribute> attributes,
                   CallSite) override {
    nb::list values;
    for (const TapeOperand &operand : operands)
      values.append(operand.number ? nb::float_(*operand.number)
                                   : toTracer(operand.value));
    nb::dict named;
    for (const auto &[name, value] : attributes)
      named[nb::str(name.data(), name.size())] =
          std::visit([](auto held) { return toPython(held); }, value);
    op.consume_front("topos.");
    return wrap(hooks["op"](std::string_view(op), values, named));
  }
};
} // namespace

TapeValue python::fromTracer(nb::handle tracer) {
  return TraceGraph::get().wrap(tracer);
}

nb::object python::toTracer(const TapeValue &value) {
  check(value.check());
  return static_cast<const TracerNode *>(TraceGraph::getNode(value))->tracer;
}

void python::bindTraces(nb::module_ &module) {
  module.def("set_hook", [](const nb::str &name, const nb::callable &hook) {
    TraceGraph::get().hooks[name] = hook;
  });
}
