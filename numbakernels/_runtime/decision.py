"""The Decision that `explain` returns, and its display as a table of text or HTML."""

import html
from dataclasses import dataclass, field

Tile = tuple[int, ...] | None


def text_table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def html_table(rows: list[tuple[str, ...]]) -> str:
    def line(tag: str, row: tuple[str, ...]) -> str:
        cells = (f'<{tag} style="text-align:left;padding:2px 8px">{html.escape(text)}</{tag}>' for text in row)
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>"


def tile_name(tile: Tile) -> str:
    return "x".join(map(str, tile or ()))


@dataclass(frozen=True, repr=False)
class Decision:
    """The algorithm and tile that a call uses.

    `rejected` maps each algorithm that declined to its reason. `costs` maps each eligible
    (algorithm, tile) to its estimated cycles on one core. `kernel` names the one that really runs, unless
    at least the share `skips_zeros_from` of the input is zeros. Then a product that skips them runs instead.
    """

    __module__ = "numbakernels"

    algorithm: str
    tile: Tile = None
    rejected: dict[str, str] = field(default_factory=dict)
    costs: dict[tuple[str, Tile], float] = field(default_factory=dict)
    kernel: str = ""
    skips_zeros_from: float | None = None

    def _rows(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [("algorithm", "tile", "estimated cycles", "verdict")]
        for (name, tile), cycles in self.costs.items():
            chosen = (name, tile) == (self.algorithm, self.tile)
            verdict = f"chosen: {self.kernel}" if self.kernel else "chosen"
            rows.append((name, tile_name(tile), f"{cycles:,.0f}", verdict if chosen else ""))
        if self.skips_zeros_from is not None:
            rows.append(
                ("skipping zeros", "", "", f"runs instead if {self.skips_zeros_from:.0%} of the input is zeros")
            )
        return rows + [(name, "", "", f"declines: {reason}") for name, reason in self.rejected.items()]

    def __repr__(self) -> str:
        return text_table(self._rows())

    def _repr_html_(self) -> str:
        return html_table(self._rows())
