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

using namespace topos;
using namespace topos::python;
using topos::detail::CustomFunction;
using topos::detail::kFirstSymbol;
using topos::detail::Node;

/// The function of Python that is called `name`.
static nb::object getHook(const char *name);

static nb::object toPython(int64_t code) {
  if (topos::detail::isSymbol(code))
    return getHook("extent of number")(kFirstSymbol - code);
  return nb::int_(code);
}
static nb::object toPython(llvm::ArrayRef<int64_t> codes) {
  nb::list sizes;
  for (int64_t code : codes)
    sizes.append(toPython(code));
  return nb::tuple(sizes);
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

/// Those of whichever trace is current.
class TraceSymbols : public topos::detail::Symbols {
  int64_t compute(llvm::StringRef step, int64_t lhs, int64_t rhs) override {
    return fromSize(getHook("arithmetic")(std::string_view(step), toPython(lhs),
                                          toPython(rhs)));
  }

  TapeValue recordValue(int64_t extent) override {
    return fromTracer(getHook("lift")(toPython(extent)));
  }

  void requireAtMost(int64_t lhs, int64_t rhs,
                     llvm::StringRef message) override {
    getHook("require")(toPython(lhs), toPython(rhs), std::string_view(message));
  }

  std::string format(int64_t extent) override {
    return nb::repr(toPython(extent)).c_str();
  }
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
                    fromSizes(tracer.attr("shape")));
    return toValue(std::make_shared<TracerNode>(
        TracerNode{{shared_from_this(), spec}, nb::borrow(tracer)}));
  }

  topos::detail::Symbols *getSymbols() override { return &symbols; }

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

private:
  TraceSymbols symbols;
};
} // namespace

static nb::object getHook(const char *name) {
  return TraceGraph::get().hooks[name];
}

int64_t python::fromSize(nb::handle size) {
  if (!nb::isinstance<nb::int_>(size) && nb::hasattr(size, "polynomial"))
    return kFirstSymbol - nb::cast<int64_t>(getHook("number of extent")(size));
  int64_t number = 0;
  if (!nb::try_cast(size, number) || topos::detail::isSymbol(number))
    raise(PyExc_TypeError,
          llvm::Twine("no axis has the size ") + nb::repr(size).c_str());
  return number;
}

llvm::SmallVector<int64_t> python::fromSizes(nb::handle sizes) {
  llvm::SmallVector<int64_t> codes;
  for (nb::handle size : sizes)
    codes.push_back(fromSize(size));
  return codes;
}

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
