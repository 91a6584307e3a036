//===- MessageFilter.cpp - The limits, applied to an editor ---------------===//

#include "MessageFilter.h"
#include "Source/Screening.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"

#include <utility>

using namespace llvm;
using namespace llvm::lsp;
using namespace topos;

/// How messages are framed, by the flags that the server has parsed.
static JSONStreamStyle getInputStyle() {
  return static_cast<cl::opt<JSONStreamStyle> *>(
             cl::getRegisteredOptions().lookup("input-style"))
      ->getValue();
}

/// Returns nothing for wrong parameters, which the server will report.
template <typename Parameters>
static std::optional<Parameters> decode(const json::Value &parameters) {
  return expectedToOptional(
      MessageHandler::parse<Parameters>(parameters, "", ""));
}

MessageFilter::MessageFilter(std::FILE *fromEditor, raw_ostream &toEditor,
                             const mlir::DialectRegistry &registry)
    : fromEditor(fromEditor), editor(fromEditor, toEditor), registry(registry) {
  cookie_io_functions_t functions = {};
  functions.read = [](void *self, char *buffer, size_t size) -> ssize_t {
    return static_cast<MessageFilter *>(self)->read({buffer, size});
  };
  stream = fopencookie(this, "r", functions);
}

size_t MessageFilter::read(MutableArrayRef<char> buffer) {
  while (unread.empty()) {
    if (refusal)
      editor.notify("textDocument/publishDiagnostics",
                    *std::exchange(refusal, std::nullopt));
    if (std::feof(fromEditor) || std::ferror(fromEditor))
      return 0;
    receive();
  }
  StringRef part = unread.take_front(buffer.size());
  unread = unread.drop_front(part.size());
  copy(part, buffer.begin());
  return part.size();
}

void MessageFilter::receive() {
  std::string text;
  JSONStreamStyle style = getInputStyle();
  if (failed(JSONTransportInputOverFile(fromEditor, style).readMessage(text)))
    return;
  std::optional<json::Value> message = expectedToOptional(json::parse(text));
  if (json::Object *fields = message ? message->getAsObject() : nullptr) {
    if (!filter(*fields))
      return;
    text = formatv("{0}", *message);
  }
  framed = style == JSONStreamStyle::Delimited
               ? text + "\n// -----\n"
               : "Content-Length: " + std::to_string(text.size()) + "\r\n\r\n" +
                     text;
  unread = framed;
}

bool MessageFilter::filter(json::Object &message) {
  std::optional<StringRef> method = message.getString("method");
  json::Value *parameters = message.get("params");
  if (!parameters || !parameters->getAsObject())
    return true;
  json::Object &fields = *parameters->getAsObject();

  if (method == "textDocument/didOpen") {
    if (auto open = decode<DidOpenTextDocumentParams>(*parameters)) {
      TextDocumentItem &document = open->textDocument;
      documents[document.uri.file()] = std::move(document.text);
      (*fields.getObject("textDocument"))["text"] =
          screen(document.uri, document.version);
    }
  } else if (method == "textDocument/didChange") {
    auto change = decode<DidChangeTextDocumentParams>(*parameters);
    if (!change || !documents.contains(change->textDocument.uri.file()))
      return true;
    auto &[uri, version] = change->textDocument;
    if (failed(TextDocumentContentChangeEvent::applyTo(change->contentChanges,
                                                       documents[uri.file()])))
      return false;
    fields["contentChanges"] =
        json::Array{json::Object{{"text", screen(uri, version)}}};
  } else if (method == "textDocument/didClose") {
    if (auto close = decode<DidCloseTextDocumentParams>(*parameters))
      documents.erase(close->textDocument.uri.file());
  } else if (method == "mlir/convertFromBytecode" && message.get("id")) {
    auto uri = decode<URIForFile>(fields["uri"]);
    if (Error error = uri ? readSource(uri->file(), registry).takeError()
                          : Error::success()) {
      editor.reply(*message.get("id"),
                   make_error<LSPError>(toString(std::move(error)),
                                        ErrorCode::RequestFailed));
      return false;
    }
  }
  return true;
}

std::string MessageFilter::screen(const URIForFile &uri, int64_t version) {
  const std::string &text = documents[uri.file()];
  std::optional<Excess> found = checkTextLimits(text);
  if (!found)
    return text;
  Diagnostic &diagnostic =
      refusal.emplace(uri, version).diagnostics.emplace_back();
  diagnostic.range = Position(found->line - 1, found->column - 1);
  diagnostic.severity = lsp::DiagnosticSeverity::Error;
  diagnostic.source = "topos";
  diagnostic.message = found->reason;
  return "";
}
