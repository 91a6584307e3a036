//===- Tool.cpp - What every command-line tool does -----------------------===//

#include "Tool.h"
#include "Support/Printable.h"
#include "topos/Pipelines/Registration.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"

#include <csignal>
#include <cstdlib>

using namespace llvm;
using namespace topos;

static StringRef toolName;

[[noreturn]] static void exitBecause(const char *reason) {
  errs() << toolName << ": error: " << reason << '\n';
  std::_Exit(EXIT_FAILURE);
}

static void handleFatalEvents() {
  setBugReportMsg("");
  install_fatal_error_handler(
      [](void *, const char *reason, bool) { exitBecause(reason); });
  install_bad_alloc_error_handler(
      [](void *, const char *, bool) { exitBecause("out of memory"); });
  // This runs after the handler that prints the stack.
  sys::AddSignalHandler(
      [](void *) {
        exitBecause("internal error; please report it with the stack above");
      },
      nullptr);
  // A closed pipe and a file size limit then fail the write, like a full disk.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

/// A message quotes names and lines of source, which may hold any bytes.
static std::string toPrintableLines(StringRef message) {
  return join(map_range(split(message, '\n'), toPrintable), "\n");
}

int topos::runTool(int argc, char **argv, StringRef name,
                   function_ref<Error(mlir::DialectRegistry &)> body) {
  InitLLVM init(argc, argv, /*InstallPipeSignalExitHandler=*/false);
  toolName = name;
  handleFatalEvents();
  cl::SetVersionPrinter([](raw_ostream &stream) {
    stream << toolName << " " TOPOS_VERSION " (MLIR " LLVM_VERSION_STRING ")\n";
  });

  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  registerDialects(registry);

  Error error = body(registry);
  outs().flush();
  if (!error && outs().has_error())
    error = createStringError("cannot write to standard output: " +
                              outs().error().message());
  outs().clear_error();
  if (!error)
    return EXIT_SUCCESS;

  // A diagnostic already begins with its location and its severity.
  std::string message = toPrintableLines(toString(std::move(error)));
  if (StringRef(message).split('\n').first.contains("error: "))
    errs() << message << '\n';
  else if (!message.empty())
    WithColor::error(errs(), name) << message << '\n';
  return EXIT_FAILURE;
}

CodegenFlags::CodegenFlags() {
  // A shared LLVM registers this name for its link-time optimizer.
  if (cl::Option *taken = cl::getRegisteredOptions().lookup("threads"))
    taken->removeArgument();
}

void CodegenFlags::parse(int argc, char **argv, StringRef overview) {
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, overview);
}
