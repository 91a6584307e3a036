//===- Module.h - Layers that own parameters --------------------*- C++ -*-===//

#ifndef TOPOS_TAPE_MODULE_H
#define TOPOS_TAPE_MODULE_H

#include "topos/NN/Random.h"
#include "topos/Tape/Tape.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace topos {

/// Is shown a module's parameters, in a fixed order.
class Visitor {
public:
  virtual ~Visitor() = default;

  virtual void parameter(llvm::StringRef name, Symbol symbol) = 0;
  /// A value that is saved with the parameters, but never optimized.
  virtual void buffer(llvm::StringRef name, Symbol symbol) {}

  /// These bracket the parameters of a module within the visited one.
  virtual void enter(llvm::StringRef name) {}
  virtual void leave() {}
};

/// A function with parameters. It holds their symbols, and the tape holds them.
class Module {
public:
  virtual ~Module() = default;

  /// Records the module on the tape of `input`.
  virtual TapeValue express(const TapeValue &input) const = 0;

  virtual void visit(Visitor &visitor) const = 0;

  /// In the order of `visit`. One that is shared is listed once.
  std::vector<Symbol> parameters() const;
};

/// Where a layer keeps its parameters: on which tape, under which name and as
/// which type. Errors and profiles say that the layer's ops are at `site`.
struct Scope {
  Scope(Tape tape, llvm::StringRef path = {},
        ElementType elementType = ElementType::F32, CallSite site = {})
      : tape(std::move(tape)), path(path), elementType(elementType),
        site(site) {}

  /// The scope "`path`.`name`".
  Scope operator/(llvm::StringRef name) const;

  Tape tape;
  std::string path;
  ElementType elementType;
  CallSite site;
};

/// What a layer draws its initial values from: an integer, or a key.
class Seed {
public:
  Seed(uint64_t integer) : source(integer) {}
  Seed(TapeValue key) : source(std::move(key)) {}

  TapeValue getKey(const Scope &scope) const;

private:
  std::variant<uint64_t, TapeValue> source;
};

/// A module that is told of its parts as it makes them, and so needs no `visit`
/// of its own. Its copies share them.
///
/// As with an op, making one does not fail by itself. The symbol of a parameter
/// that could not be made resolves to the error, and every use passes that on.
class Layer : public Module {
public:
  void visit(Visitor &visitor) const override;

protected:
  explicit Layer(const Scope &scope);

  /// These evaluate `initial`, which may belong to any tape.
  Symbol addParameter(llvm::StringRef name, const TapeValue &initial);
  Symbol addBuffer(llvm::StringRef name, const TapeValue &initial);

  /// Makes a `Part` of the scope for `name`, and then `arguments`.
  template <typename Part, typename... Arguments>
  Part &add(llvm::StringRef name, Arguments &&...arguments) {
    auto part = std::make_shared<Part>(getScope() / name,
                                       std::forward<Arguments>(arguments)...);
    adopt(name, part);
    return *part;
  }

  void adopt(llvm::StringRef name, std::shared_ptr<const Module> part);

  /// These list what is there already, which ties it. `part` must live as long
  /// as this layer, as one does that it has added.
  void share(llvm::StringRef name, Symbol parameter);
  void share(llvm::StringRef name, const Module &part);

  TapeValue resolve(Symbol symbol) const;
  /// Nothing for a symbol that names nothing.
  std::optional<TapeValue> resolveOptional(Symbol symbol) const {
    return symbol == Symbol() ? std::nullopt : std::optional(resolve(symbol));
  }
  /// An invalid value whose error is `message`, at the layer's line.
  TapeValue refuse(const llvm::Twine &message) const;
  /// A value of the scope's type whose entries are all `number`.
  TapeValue fill(llvm::ArrayRef<int64_t> shape, double number) const;

  /// Where the layer's ops are said to be.
  CallSite site;

private:
  struct Entry {
    std::string name;
    std::shared_ptr<const Module> part;
    Symbol symbol;
    bool isBuffer = false;
  };

  Symbol addSource(llvm::StringRef name, const TapeValue &initial);
  /// Once the tape is gone, this has another, which no symbol is of.
  Scope getScope() const;

  std::weak_ptr<detail::TapeState> tape;
  std::string path;
  ElementType elementType;
  std::vector<Entry> entries;
};

struct LinearOptions {
  nn::Init init = nn::Init::Default;
  bool hasBias = true;
};

/// Maps [..., inputs] to [..., outputs] by `input · weight + bias`.
class Linear : public Layer {
public:
  /// Adds the parameters "weight", of [inputs, outputs], and "bias".
  Linear(const Scope &scope, int64_t inputs, int64_t outputs, const Seed &seed,
         LinearOptions options = {});

  /// Adds the parameters "`name`.weights", of [inputs, outputs], and
  /// "`name`.bias", of [outputs], with these initial values.
  static llvm::Expected<Linear> create(Tape tape, llvm::StringRef name,
                                       const Tensor &weights,
                                       const Tensor &bias, CallSite site = {});

  Symbol weights() const { return weightSymbol; }
  /// Names nothing if there is none.
  Symbol bias() const { return biasSymbol; }

  TapeValue express(const TapeValue &input) const override;

private:
  explicit Linear(const Scope &scope) : Layer(scope) {}

  Symbol weightSymbol;
  Symbol biasSymbol;
};

} // namespace topos

#endif // TOPOS_TAPE_MODULE_H
