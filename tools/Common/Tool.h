//===- Tool.h - What every command-line tool does ---------------*- C++ -*-===//

#ifndef TOPOS_TOOLS_COMMON_TOOL_H
#define TOPOS_TOOLS_COMMON_TOOL_H

#include "Codegen/Passes.h"
#include "topos/Codegen/Options.h"

#include "mlir/IR/DialectRegistry.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"

#include <string>

namespace topos {

/// Runs a tool's `body` with every dialect, and returns the exit status. An
/// error is printed unless its text is empty. A failure of any kind, a crash
/// included, ends in status 1.
int runTool(int argc, char **argv, llvm::StringRef name,
            llvm::function_ref<llvm::Error(mlir::DialectRegistry &)> body);

/// Parses the value of an enum, and lists the choices if it is none of them.
template <typename Enum>
struct ChoiceParser : llvm::cl::parser<Enum> {
  using llvm::cl::parser<Enum>::parser;

  bool parse(llvm::cl::Option &option, llvm::StringRef name,
             llvm::StringRef text, Enum &value) {
    llvm::SmallVector<llvm::StringRef> choices;
    for (unsigned i = 0; i < this->getNumOptions(); ++i)
      choices.push_back(this->getOption(i));
    if (llvm::is_contained(choices, text))
      return llvm::cl::parser<Enum>::parse(option, name, text, value);
    return option.error("give " + llvm::join(choices, " or ") + ", not '" +
                        text + "'");
  }
};

template <typename Enum>
using ChoiceFlag =
    llvm::cl::opt<Enum, /*ExternalStorage=*/false, ChoiceParser<Enum>>;

/// The flags of the tools that generate code.
struct CodegenFlags {
  CodegenFlags();

  /// Parses the command line, whose help shows only the flags in `category`.
  void parse(int argc, char **argv, llvm::StringRef overview);

  llvm::cl::OptionCategory category{"Options"};
  llvm::cl::opt<std::string> file{llvm::cl::Positional, llvm::cl::Required,
                                  llvm::cl::desc("<MLIR file, or ->"),
                                  llvm::cl::cat(category)};
  ChoiceFlag<Numerics> numerics{
      "numerics", llvm::cl::desc("What floating-point results promise"),
      getNumericsValues(), llvm::cl::init(Numerics::Fast),
      llvm::cl::cat(category)};
  llvm::cl::opt<std::string> cpu{
      "cpu", llvm::cl::value_desc("name"),
      llvm::cl::desc("The CPU to generate code for (default: this machine's)"),
      llvm::cl::cat(category)};
  llvm::cl::opt<unsigned> cores{
      "cores", llvm::cl::cat(category),
      llvm::cl::desc("The cores to cut the work for; it runs on any number")};
};

} // namespace topos

#endif // TOPOS_TOOLS_COMMON_TOOL_H
