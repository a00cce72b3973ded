"""`nablam lsp`: the Language Server Protocol around `questions.py`. Nothing here runs the program."""

import os
import re
import sys
from bisect import bisect_right
from importlib.metadata import version
from pathlib import Path
from typing import cast

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec

from nablam.lang.diagnostics import Error, Notice, Source, Span
from nablam.lang.library import PRELUDE
from nablam.lsp.questions import Document


class _Lines:
    """Converts between offsets in a text and an editor's lines and columns."""

    def __init__(self, text: str, codec: PositionCodec) -> None:
        self.text, self.codec = text, codec
        self.starts = [0, *[found.end() for found in re.finditer("\n", text)]]

    def position(self, offset: int) -> lsp.Position:
        line = bisect_right(self.starts, offset) - 1
        return lsp.Position(line, self.codec.client_num_units(self.text[self.starts[line] : offset]))

    def range(self, start: int, end: int) -> lsp.Range:
        return lsp.Range(self.position(start), self.position(end))

    def offset(self, position: lsp.Position) -> int:
        offset = self.starts[position.line] if position.line < len(self.starts) else len(self.text)
        left = position.character
        while left > 0 and self.text[offset : offset + 1] not in ("", "\n"):
            offset, left = offset + 1, left - self.codec.client_num_units(self.text[offset])
        return offset


def serve() -> None:
    server = LanguageServer("nablam", version("nablam"), text_document_sync_kind=lsp.TextDocumentSyncKind.Full)
    documents: dict[str, Document] = {}

    def lines(source: Source) -> _Lines:
        return _Lines(source.text, server.workspace.position_codec)

    def asked(params: lsp.HoverParams | lsp.DefinitionParams | lsp.CompletionParams) -> tuple[Document, int]:
        document = documents[params.text_document.uri]
        return document, lines(document.source).offset(params.position)

    def read(uri: str) -> None:
        # A line end is one character, and a byte-order mark a space, as they count in a position.
        text = re.sub(r"\r\n?", "\n", server.workspace.get_text_document(uri).source)
        source = Source(to_fs_path(uri) or uri, re.sub("^\ufeff", " ", text))
        documents[uri], own = Document(source), lines(source)
        found = [_diagnostic(each, documents[uri].place_of(each.span), own) for each in documents[uri].diagnostics()]
        server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, found))

    @server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: lsp.DidOpenTextDocumentParams) -> None:
        read(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: lsp.DidChangeTextDocumentParams) -> None:
        read(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
    def saved(_: lsp.DidSaveTextDocumentParams) -> None:
        for uri in [uri for uri, document in documents.items() if "#use" in document.source.text]:
            read(uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: lsp.DidCloseTextDocumentParams) -> None:
        documents.pop(params.text_document.uri, None)
        server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(params.text_document.uri, []))

    @server.feature(lsp.TEXT_DOCUMENT_HOVER)
    def hover(params: lsp.HoverParams) -> lsp.Hover | None:
        document, offset = asked(params)
        if not (found := document.describe(offset)):
            return None
        span, signature, meaning = found
        contents = lsp.MarkupContent(lsp.MarkupKind.Markdown, f"```ocaml\n{signature}\n```\n{meaning}".strip())
        return lsp.Hover(contents, lines(span.source).range(span.start, span.end))

    @server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
    def definition(params: lsp.DefinitionParams) -> lsp.Location | None:
        document, offset = asked(params)
        if not (span := document.definition(offset)):
            return None
        uri = params.text_document.uri if span.source is document.source else _path(span.source).as_uri()
        return lsp.Location(uri, lines(span.source).range(span.start, span.end))

    @server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=["."]))
    def completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        document, offset = asked(params)
        return [
            lsp.CompletionItem(name, kind=lsp.CompletionItemKind[kind], detail=detail or None)
            for name, (kind, detail) in sorted(document.completions(offset).items())
        ]

    with open(os.dup(sys.stdout.fileno()), "wb") as output:  # The server closes it.
        server.start_io(stdout=output)


def _path(source: Source) -> Path:
    library = {path.name: path for path in cast(tuple[Path, ...], PRELUDE)} if source.builtin else {}
    return library.get(source.name, Path(source.name)).resolve()


def _diagnostic(said: Error | Notice, place: Span, lines: _Lines) -> lsp.Diagnostic:
    message = said.message if place == said.span else f"{said.span}: {said.message}"
    severity = lsp.DiagnosticSeverity.Error if isinstance(said, Error) else lsp.DiagnosticSeverity.Warning
    message += f"\nhint: {said.hint}" if said.hint else ""
    return lsp.Diagnostic(lines.range(place.start, place.end), message, severity, source="nablam")
