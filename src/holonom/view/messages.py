"""What the live view tells the user: notes in the panel, and problems over the picture as well."""

import html
from collections.abc import Sequence
from typing import Any

_TITLES = {"file": "The file has a mistake", "choice": "That was not taken", "run": "The run has a problem"}
_STYLE = "white-space:pre-wrap;overflow-wrap:anywhere;margin:4px 12px;font-size:0.8em"


class Messages:
    """Each cause has at most one problem, which stays until that cause is cleared."""

    def __init__(self, server: Any) -> None:
        self._server, self._text = server, server.gui.add_html("")
        self._notes: Sequence[str] = ()
        self.problems: dict[str, str] = {}  # by "file", "choice" or "run"
        self._notices: dict[tuple[int, str, str], Any] = {}  # by the client, the cause and the text

    def note(self, notes: Sequence[str]) -> None:
        self._notes = notes
        self.show()

    def clear(self, *causes: str) -> None:
        for cause in causes:
            self.problems.pop(cause, None)

    def show(self) -> None:
        """The panel may be scrolled or closed, so each browser also gets a notice, however late it connects."""
        problems = _paragraphs(list(self.problems.values()), "#c0392b")
        content = f'{problems}<div style="max-height:12em;overflow-y:auto">{_paragraphs(self._notes, "#666")}</div>'
        if content != self._text.content:
            self._text.content = content
        clients = self._server.get_clients()
        wanted = [(number, cause, text) for number in clients for cause, text in self.problems.items()]
        for key in self._notices.keys() - wanted:
            self._notices.pop(key).remove()
        for number, cause, text in (key for key in wanted if key not in self._notices):
            self._notices[number, cause, text] = clients[number].add_notification(_TITLES[cause], text, color="red")


def _paragraphs(texts: Sequence[str], color: str) -> str:
    return "".join(f'<p style="{_STYLE};color:{color}">{html.escape(text)}</p>' for text in texts)
