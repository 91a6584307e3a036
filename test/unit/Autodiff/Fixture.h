//===- Fixture.h - A context with every derivative rule ---------*- C++ -*-===//

#ifndef TOPOS_TEST_UNIT_AUTODIFF_FIXTURE_H
#define TOPOS_TEST_UNIT_AUTODIFF_FIXTURE_H

#include "topos/Autodiff/Differentiator.h"
#include "topos/Derivatives/Rules.h"
#include "topos/Dialect/Dialect.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/ErrorHandling.h"

#include <gtest/gtest.h>

namespace topos::test {

class DerivativesTest : public testing::Test {
protected:
  DerivativesTest() {
    mlir::DialectRegistry registry;
    registry.insert<ToposDialect>();
    Differentiator::getDependentDialects(registry);
    registerAllDerivatives(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
  }

  mlir::OwningOpRef<mlir::ModuleOp> parse(llvm::StringRef text) {
    auto module = mlir::parseSourceString<mlir::ModuleOp>(text.str(), &context);
    if (!module)
      llvm::report_fatal_error("the test's IR does not parse");
    return module;
  }

  static mlir::func::FuncOp getF(mlir::ModuleOp module) {
    return module.lookupSymbol<mlir::func::FuncOp>("f");
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

} // namespace topos::test

#endif // TOPOS_TEST_UNIT_AUTODIFF_FIXTURE_H
