//===- Addresses.h - What becomes of a buffer's address ---------*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_ADDRESSES_H
#define TOPOS_LIB_SUPPORT_ADDRESSES_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SetVector.h"

namespace topos {

/// Whether the integer `address` is used only to be compared, as in a check for
/// overlap, so that nothing reaches memory through it.
inline bool isOnlyCompared(mlir::Value address) {
  llvm::SetVector<mlir::Operation *> users(address.user_begin(),
                                           address.user_end());
  for (size_t done = 0; done < users.size(); ++done) {
    mlir::Operation *user = users[done];
    if (!mlir::isa_and_present<mlir::arith::ArithDialect>(user->getDialect()))
      return false;
    if (!mlir::isa<mlir::arith::CmpIOp>(user))
      users.insert_range(user->getUsers());
  }
  return true;
}

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_ADDRESSES_H
