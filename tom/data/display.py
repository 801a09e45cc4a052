"""How worlds, studies and games appear in a notebook."""

import html


class Pictured:
    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"
