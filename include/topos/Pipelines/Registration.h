//===- Registration.h - Everything a tool registers -------------*- C++ -*-===//

#ifndef TOPOS_PIPELINES_REGISTRATION_H
#define TOPOS_PIPELINES_REGISTRATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace topos {

/// Registers the topos dialect, the upstream dialects and interface models that
/// the pipelines need, and the derivative rules.
void registerDialects(mlir::DialectRegistry &registry);

/// Registers every Topos pass and pipeline under its command-line name, once.
void registerPasses();

} // namespace topos

#endif // TOPOS_PIPELINES_REGISTRATION_H
