//===- Graph.cpp - A function that Python is recording --------------------===//
//
// Python knows a value by its number in its graph, so whatever it passes, it
// cannot make an op use a value that is dead or of another function.
//
//===----------------------------------------------------------------------===//

#include "Arrays.h"
#include "Parts.h"
#include "Program.h"
#include "Source/Entry.h"
#include "Tape/TapeState.h"
#include "Tensor/BuiltinTypes.h"
#include "topos/Execution/Source.h"
#include "topos/Tape/Tape.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <unordered_map>

using namespace topos;
using namespace topos::python;
using mlir::func::FuncOp;
using topos::detail::TapeState;

/// A flag, an integer, a list of them, the name of an enum's case, or a dtype.
static mlir::Attribute toAttribute(nb::handle value, mlir::Builder builder) {
  if (nb::isinstance<nb::bool_>(value))
    return builder.getBoolAttr(nb::cast<bool>(value));
  if (int64_t integer = 0; nb::try_cast(value, integer))
    return builder.getI64IntegerAttr(integer);
  if (nb::isinstance<nb::str>(value)) {
    auto name = nb::cast<std::string>(value);
    if (std::optional<MapKind> kind = symbolizeMapKind(name))
      return MapKindAttr::get(builder.getContext(), *kind);
    if (std::optional<Predicate> predicate = symbolizePredicate(name))
      return PredicateAttr::get(builder.getContext(), *predicate);
  } else if (std::vector<int64_t> integers; nb::try_cast(value, integers)) {
    return builder.getDenseI64ArrayAttr(integers);
  } else if (nb::hasattr(value, "itemsize") && !nb::hasattr(value, "dtype")) {
    return mlir::TypeAttr::get(
        toBuiltinType(python::toElementType(value), builder.getContext()));
  }
  raise(PyExc_TypeError, llvm::Twine("expected integers of 64 bits, not ") +
                             nb::repr(value).c_str());
}

namespace {
using Node = size_t;
using Nodes = std::vector<Node>;
/// A file and a line.
using Site = std::pair<std::string, unsigned>;

/// A finished function, which its module's graphs may refer to.
struct Function {
  std::shared_ptr<Recorder> owner;
  FuncOp op;
};

class Graph {
public:
  explicit Graph(std::shared_ptr<Recorder> recorder)
      : recorder(std::move(recorder)) {}
  explicit Graph(Recorder recorder)
      : Graph(std::make_shared<Recorder>(std::move(recorder))) {}
  Graph(Graph &&) = default;
  virtual ~Graph() = default;

  Recorder &open() const {
    if (isFinished)
      raise(PyExc_RuntimeError, "the function has been finished");
    return *recorder;
  }

  nb::tuple getSpec(Node node) const {
    std::optional<TensorSpec> spec = toTensorSpec(lookup(node).getType());
    if (!spec)
      raise(PyExc_TypeError, "the value is not a tensor");
    nb::list shape;
    for (int64_t extent : spec->shape)
      shape.append(extent);
    return nb::make_tuple(toDtype(spec->elementType), nb::tuple(shape));
  }

  Node addArgument(nb::handle dtype, const std::vector<int64_t> &shape,
                   const std::string &name, const Site &site) {
    mlir::Location location = locate(site);
    if (!name.empty())
      location = mlir::NameLoc::get(
          mlir::StringAttr::get(location.getContext(), name), location);
    return number(take(
        open().addArgument({python::toElementType(dtype), shape}, location)));
  }

  Node addIndexArgument(const Site &site) {
    return number(open().addIndexArgument(locate(site)));
  }

  Node recordIndex(int64_t value, const Site &site) {
    return number(open().recordIndex(value, locate(site)));
  }

  Node recordExtent(Node value, int64_t axis, const Site &site) {
    return number(take(open().recordExtent(lookup(value), axis, locate(site))));
  }

  Node recordTensorOf(Node index, const Site &site) {
    return number(take(open().recordTensorOf(lookup(index), locate(site))));
  }

  void recordAtMost(Node lhs, Node rhs, const std::string &message,
                    const Site &site) {
    check(open().recordAtMost(lookup(lhs), lookup(rhs), message, locate(site)));
  }

  Node recordExpect(Node value, const std::vector<int64_t> &shape,
                    const Nodes &sizes, const Site &site) {
    return number(take(open().recordExpect(lookup(value), shape, lookup(sizes),
                                           locate(site))));
  }

  virtual Node recordLeaf(nb::handle array, const Site &site) {
    return number(take(open().recordLeaf(Array(array).borrow(), locate(site))));
  }

  /// The name of a topos op needs no prefix.
  Node record(const std::string &op, const Nodes &operands,
              const nb::dict &attributes, const Site &site) {
    llvm::SmallVector<mlir::NamedAttribute> converted;
    for (auto [name, value] : attributes)
      converted.emplace_back(nb::cast<std::string>(name),
                             toAttribute(value, open().getBuilder()));
    std::string name = llvm::is_contained(op, '.') ? op : "topos." + op;
    return number(
        take(open().record(name, lookup(operands), converted, locate(site))));
  }

  Node getResult(Node sibling, unsigned position) {
    mlir::Operation *op = lookup(sibling).getDefiningOp();
    if (!op || position >= op->getNumResults())
      raise(PyExc_IndexError, "the value's op has no such result");
    return number(op->getResult(position));
  }

  Node recordCheck(Node value, Node condition, const std::string &message,
                   const Site &site) {
    return number(take(open().recordCheck(lookup(value), lookup(condition),
                                          message, locate(site))));
  }

  Nodes recordCall(const Function &callee, const Nodes &arguments,
                   bool isCheckpoint, const Site &site) {
    return number(take(open().recordCall(resolve(callee), lookup(arguments),
                                         locate(site))),
                  isCheckpoint);
  }

  Nodes recordRequest(DerivativeMode mode, const Function &callee,
                      const Nodes &arguments, const std::vector<int64_t> &wrt,
                      const Nodes &directions, const Site &site) {
    return number(
        take(open().recordRequest(mode, resolve(callee), lookup(arguments), wrt,
                                  lookup(directions), locate(site))));
  }

  Nodes recordVmap(const Function &callee, const Nodes &arguments,
                   const std::vector<int64_t> &over, const Site &site) {
    return number(take(open().recordVmap(resolve(callee), lookup(arguments),
                                         over, locate(site))));
  }

  Nodes recordBranch(Node condition, const Function &onTrue,
                     const Nodes &ofTrue, const Function &onFalse,
                     const Nodes &ofFalse, const Site &site) {
    return number(take(open().recordBranch(
        lookup(condition), {resolve(onTrue), lookup(ofTrue)},
        {resolve(onFalse), lookup(ofFalse)}, locate(site))));
  }

  Nodes recordWhile(const Nodes &carries, const Function &test,
                    const Nodes &ofTest, const Function &body,
                    const Nodes &ofBody, const Site &site) {
    return number(take(
        open().recordWhile(lookup(carries), {resolve(test), lookup(ofTest)},
                           {resolve(body), lookup(ofBody)}, locate(site))));
  }

  Nodes recordScan(const Function &body, const Nodes &carries,
                   const Nodes &sequences, const Nodes &invariants,
                   int64_t length, const Nodes &sizes, bool reverse,
                   bool isCheckpoint, const Site &site) {
    return number(take(open().recordScan({resolve(body), lookup(carries),
                                          lookup(sequences), lookup(invariants),
                                          length, reverse, lookup(sizes)},
                                         locate(site))),
                  isCheckpoint);
  }

  Function include(const nb::bytes &source, const std::string &entry,
                   const Nodes &arguments) {
    std::vector<TensorSpec> specs;
    for (mlir::Value argument : lookup(arguments))
      specs.push_back(toTensorSpec(argument.getType()).value_or(TensorSpec()));
    mlir::OwningOpRef<mlir::ModuleOp> module = take(parseModule(
        {llvm::StringRef(source.c_str(), source.size()), "<string>"},
        *open().getContext()));
    return {recorder,
            take(open().include(take(findEntry(*module, entry)), specs))};
  }

  Function finish(const Nodes &results) {
    FuncOp function = open().finish(lookup(results));
    isFinished = true;
    return {recorder, function};
  }

protected:
  virtual mlir::Value lookup(Node node) const { return values.at(node); }

  virtual Node number(mlir::Value value) {
    values.push_back(value);
    return values.size() - 1;
  }

private:
  llvm::SmallVector<mlir::Value> lookup(const Nodes &nodes) const {
    llvm::SmallVector<mlir::Value> found;
    for (Node node : nodes)
      found.push_back(lookup(node));
    return found;
  }

  Nodes number(mlir::Operation *op, bool isCheckpoint = false) {
    if (isCheckpoint)
      op->setAttr(attr::kCheckpoint, mlir::UnitAttr::get(op->getContext()));
    Nodes nodes;
    for (mlir::Value result : op->getResults())
      nodes.push_back(number(result));
    return nodes;
  }

  FuncOp resolve(const Function &function) const {
    if (function.owner->getModule() != recorder->getModule())
      raise(PyExc_RuntimeError, "the function belongs to another trace");
    return function.op;
  }

  mlir::Location locate(const Site &site) const {
    return mlir::FileLineColLoc::get(open().getContext(), site.first,
                                     site.second, /*column=*/0);
  }

  std::shared_ptr<Recorder> recorder;
  std::vector<mlir::Value> values;
  bool isFinished = false;
};

/// The graph of a tape, with the tape's values and gradient slots. It counts
/// the tracers of each value, so that the tape can forget those that have none.
class TapeGraph : public Graph {
public:
  explicit TapeGraph(const std::shared_ptr<Tape> &tape)
      : Graph(std::shared_ptr<Recorder>(tape, &TapeState::of(*tape).recorder)),
        tape(*tape) {}

  const TapeValue &at(Node node) const { return named.at(node).value; }

  void retain(Node node) { ++named.at(node).tracers; }
  void release(Node node) {
    if (--named.at(node).tracers == 0)
      named.erase(node);
  }

  Node addSource(const std::string &name, nb::handle object, const Site &site) {
    Array array(object);
    CallSite caller(site.first.c_str(), site.second);
    return number(name.empty() ? tape.input(array.borrow(), caller)
                               : tape.parameter(name, array.borrow(), caller));
  }

  Node recordLeaf(nb::handle array, const Site &site) override {
    return number(
        tape.leaf(Array(array).borrow(), {site.first.c_str(), site.second}));
  }

  Tape tape;

protected:
  mlir::Value lookup(Node node) const override {
    return cantFail(TapeState::of(tape).unwrap(at(node)));
  }
  Node number(mlir::Value value) override {
    return number(TapeState::of(tape).wrap(value));
  }

private:
  struct Named {
    TapeValue value;
    size_t tracers = 0;
  };

  Node number(TapeValue value) {
    check(value.check());
    named[nextNode].value = std::move(value);
    return nextNode++;
  }

  std::unordered_map<Node, Named> named;
  Node nextNode = 0;
};
} // namespace

/// Marks, by their positions, the parameters, the results that are written over
/// an argument, and the arguments whose axes have names.
static Program
toProgram(const Function &function,
          const std::map<unsigned, std::string> &parameters,
          const std::map<unsigned, unsigned> &inPlace,
          const std::map<unsigned, std::vector<std::string>> &extents) {
  FuncOp op = function.op;
  mlir::Builder builder(op);
  std::vector<mlir::DictionaryAttr> arguments(op.getNumArguments());
  std::vector<mlir::DictionaryAttr> results(op.getNumResults());
  for (const auto &[argument, name] : parameters)
    arguments.at(argument) = builder.getDictionaryAttr(
        {{attr::kParameter, builder.getStringAttr(name)}});
  for (const auto &[argument, names] : extents) {
    mlir::NamedAttrList marks(arguments.at(argument));
    marks.set(attr::kExtents, builder.getStrArrayAttr(
                                  llvm::to_vector_of<llvm::StringRef>(names)));
    arguments[argument] = marks.getDictionary(builder.getContext());
  }
  for (auto [result, argument] : inPlace)
    results.at(result) = builder.getDictionaryAttr(
        {{attr::kInPlace, builder.getI64IntegerAttr(argument)}});
  op.setAllArgAttrs(arguments);
  op.setAllResultAttrs(results);
  return {function.owner, op};
}

static void bindTapeGraph(nb::module_ &module) {
  nb::class_<TapeGraph, Graph>(module, "TapeGraph")
      .def("__init__",
           [](TapeGraph *self) {
             new (self) TapeGraph(std::make_shared<Tape>());
           })
      .def("retain", &TapeGraph::retain)
      .def("release", &TapeGraph::release)
      .def("source", &TapeGraph::addSource)
      .def("value",
           [](TapeGraph &self, Node node) {
             return Array::of(take(self.tape.value(self.at(node)),
                                   PyExc_RuntimeError))
                 .getObject();
           })
      .def("assign",
           [](TapeGraph &self, Node node, nb::handle array) {
             check(self.tape.assign(self.at(node), Array(array).borrow()));
           })
      .def("backward",
           [](TapeGraph &self, Node node) {
             check(self.tape.backward(self.at(node)));
           })
      .def("backward",
           [](TapeGraph &self, Node node, nb::handle seed) {
             check(self.tape.backward(self.at(node), Array(seed).borrow()));
           })
      .def("grad",
           [](TapeGraph &self, Node node) -> nb::object {
             std::optional<Tensor> slot = take(self.tape.grad(self.at(node)));
             return slot ? Array::of(*slot).getObject() : nb::none();
           })
      .def("zero_grad", [](TapeGraph &self) { self.tape.zeroGrad(); });
}

void python::bindGraph(nb::module_ &module) {
  nb::enum_<DerivativeMode>(module, "Mode")
      .value("GRAD", DerivativeMode::Grad)
      .value("VJP", DerivativeMode::Vjp)
      .value("JVP", DerivativeMode::Jvp);

  nb::class_<Function>(module, "Function")
      .def("set_custom_vjp",
           [](Function &self, Function &rule) {
             self.op->setAttr(attr::kCustomVjp,
                              mlir::FlatSymbolRefAttr::get(self.op.getContext(),
                                                           rule.op.getName()));
           })
      .def("program", &toProgram, nb::arg(), nb::arg(), nb::arg() = nb::dict());

  nb::class_<Graph>(module, "Graph")
      .def("__init__",
           [](Graph *self, const std::string &name) {
             new (self) Graph(Recorder(name));
           })
      .def("nest",
           [](const Graph &self, const std::string &name) {
             return Graph(self.open().nest(name));
           })
      .def("spec", &Graph::getSpec)
      .def("argument", &Graph::addArgument)
      .def("index_argument", &Graph::addIndexArgument)
      .def("index", &Graph::recordIndex)
      .def("extent", &Graph::recordExtent)
      .def("tensor_of", &Graph::recordTensorOf)
      .def("require", &Graph::recordAtMost)
      .def("expect", &Graph::recordExpect)
      .def("leaf", &Graph::recordLeaf)
      .def("record", &Graph::record)
      .def("check", &Graph::recordCheck)
      .def("call", &Graph::recordCall)
      .def("request", &Graph::recordRequest)
      .def("result", &Graph::getResult)
      .def("vmap", &Graph::recordVmap)
      .def("branch", &Graph::recordBranch)
      .def("loop", &Graph::recordWhile)
      .def("scan", &Graph::recordScan)
      .def("include", &Graph::include)
      .def("finish", &Graph::finish);

  bindTapeGraph(module);
}
