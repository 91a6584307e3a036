//===- Aliases.h - Which memory each memref refers to -----------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_BUFFERS_ALIASES_H
#define TOPOS_AUTODIFF_BUFFERS_ALIASES_H

#include "Autodiff/Buffers/Slots.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetVector.h"

#include <cstdint>
#include <deque>
#include <optional>

namespace topos {

/// Returns the memref of which `view` is a view, or null if it is none.
mlir::Value getViewSource(mlir::Value view);

/// Returns the memref at the end of the chain of views that gives `view`.
mlir::Value stripViews(mlir::Value view);

/// The op that defines `value`, or whose region has it as an argument.
mlir::Operation *getOwner(mlir::Value value);

/// Memory whose contents can be followed as one tensor.
struct Storage {
  enum class Kind : std::uint8_t {
    /// The block allocates it.
    Local,
    /// An argument of the block, or a global.
    Outer,
    /// A branch, a loop or a select gives one of several buffers. It is taken
    /// for a copy of that buffer, where no access can tell the difference, and
    /// otherwise refers to it.
    Merged,
    /// Nothing is known about it.
    Unknown,
  };

  struct Access {
    mlir::Operation *op;
    bool reads, writes;
  };

  bool isRead() const;
  bool isWritten() const;

  Kind kind;
  /// The memref for the whole of it.
  mlir::Value buffer;
  unsigned number;
  llvm::SmallVector<Access> accesses;
  /// The merged storages that may be this one.
  llvm::SmallVector<Storage *> successors;
  /// Whether those refer to it, since a copy would not do.
  bool isShared = false;
  /// The shared storages to which this one may refer.
  llvm::SmallVector<Storage *> referents;
};

/// Why a buffer has to stay in memory.
struct Obstacle {
  /// Begins an error at the op.
  mlir::InFlightDiagnostic report() const;

  mlir::Operation *op;
  llvm::StringRef reason;
  llvm::SmallVector<std::pair<mlir::Location, llvm::StringRef>> notes;
};

/// Finds the storage behind each memref in a block. Storages that may be the
/// same memory form a family, which is promoted as a whole or not at all.
class Aliases {
public:
  explicit Aliases(mlir::Block &block);

  /// Null for a value that is no memref.
  Storage *getStorage(mlir::Value view) const { return storageOf.lookup(view); }
  std::deque<Storage> &getStorages() { return storages; }
  /// Whether two memrefs may be views of one storage.
  bool mayShareStorage(mlir::Value a, mlir::Value b) const;
  /// Lets `to` stand for a storage whose own memref `from` is being replaced.
  void replace(mlir::Value from, mlir::Value to);

  struct Family {
    std::optional<Obstacle> obstacle;
    /// Whether its memrefs are needed for more than their contents.
    bool needsAddress = false;
    /// Whether any of its storages is shared.
    bool hasShared = false;
    /// For the user of the analysis to set.
    bool staysInMemory = false;
  };
  Family &getFamily(const Storage &storage) {
    return families[familyOf.findLeader(storage.number)];
  }
  bool isPromoted(mlir::Value value) {
    Storage *storage = getStorage(value);
    return storage && !getFamily(*storage).staysInMemory;
  }

private:
  /// The first and last of the numbers of an op and those below it.
  struct Span {
    unsigned begin, end;
  };

  void visit(mlir::Operation *op);
  void visitUse(mlir::OpOperand &use);
  void checkRegionsAround(mlir::Operation *user, const Storage &storage,
                          bool writes);
  Storage &resolve(mlir::Value view);
  Storage &addStorage(Storage::Kind kind, mlir::Value buffer);
  void keep(const Storage &storage, Obstacle obstacle);
  mlir::Operation *findAccessAfter(const Storage &storage,
                                   mlir::OpOperand &transfer,
                                   bool onlyWrites) const;
  mlir::Operation *findCallThatMayUse(mlir::memref::GetGlobalOp get) const;
  std::optional<Obstacle> findConflict(mlir::OpOperand &transfer) const;
  bool outlives(const Storage &source, const Storage &merged) const;
  bool share(Storage &source);
  void shareWhereNeeded();
  void joinFamilies();

  mlir::Block &block;
  std::deque<Storage> storages;
  llvm::DenseMap<mlir::Value, Storage *> storageOf;
  llvm::DenseMap<mlir::Attribute, Storage *> globals;
  llvm::DenseMap<mlir::Operation *, Span> spans;
  llvm::SmallVector<Slot> slots;
  /// The operands by which a buffer goes into a slot.
  llvm::SetVector<mlir::OpOperand *> transfers;
  llvm::SmallVector<Family> families;
  llvm::IntEqClasses familyOf;
  /// Ops whose meaning depends on the whole block.
  llvm::SmallVector<mlir::Operation *> lentForWriting;
  mlir::Operation *materialization = nullptr;
  llvm::SmallVector<mlir::CallOpInterface> calls;
};

} // namespace topos

#endif // TOPOS_AUTODIFF_BUFFERS_ALIASES_H
