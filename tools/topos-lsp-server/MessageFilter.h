//===- MessageFilter.h - The limits, applied to an editor -------*- C++ -*-===//

#ifndef TOPOS_TOOLS_TOPOS_LSP_SERVER_MESSAGEFILTER_H
#define TOPOS_TOOLS_TOPOS_LSP_SERVER_MESSAGEFILTER_H

#include "mlir/IR/DialectRegistry.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/LSP/Protocol.h"
#include "llvm/Support/LSP/Transport.h"

#include <cstdio>
#include <optional>
#include <string>

namespace topos {

/// Stands between an editor and MLIR's language server. The server sees a
/// document that is past a limit as empty, and the editor is told why.
///
/// The filter runs when the server reads its next message, so the two never
/// write to the editor at once.
class MessageFilter {
public:
  MessageFilter(std::FILE *fromEditor, llvm::raw_ostream &toEditor,
                const mlir::DialectRegistry &registry);
  MessageFilter(const MessageFilter &) = delete;
  MessageFilter &operator=(const MessageFilter &) = delete;
  ~MessageFilter() { std::fclose(stream); }

  /// What the server should read.
  std::FILE *getStream() const { return stream; }

private:
  size_t read(llvm::MutableArrayRef<char> buffer);
  void receive();
  /// Edits `message`, and returns whether the server should get it.
  bool filter(llvm::json::Object &message);
  /// The text of a document, as the server should see it.
  std::string screen(const llvm::lsp::URIForFile &uri, int64_t version);

  std::FILE *fromEditor;
  llvm::lsp::JSONTransport editor;
  const mlir::DialectRegistry &registry;
  std::FILE *stream;

  /// The editor's text of each open document.
  llvm::StringMap<std::string> documents;
  /// The current message, and the part of it that the server has yet to read.
  std::string framed;
  llvm::StringRef unread;
  /// Waits until the server has said that the empty document has no errors.
  std::optional<llvm::lsp::PublishDiagnosticsParams> refusal;
};

} // namespace topos

#endif // TOPOS_TOOLS_TOPOS_LSP_SERVER_MESSAGEFILTER_H
