"""What a diagnosis reports."""

import dataclasses
import html
from collections.abc import Mapping


@dataclasses.dataclass(frozen=True)
class Finding:
    """One fault that was found in a run. It prints as its evidence, and then a remedy.

    Attributes:
        kind: One of those in the inspector's manual, such as "output_mismatch" or "rate_too_high";
            or that of a rule of your own.
        layer: The path of the layer, or "" for the network itself.
        step: The step from which it was seen, counted as in the history.
        message: What was seen, and what to try.
        rows: The rows behind it, by their places in their source, where those are known.
        suggestion: The number in the remedy, such as a learning rate, if there is one.
    """

    kind: str
    layer: str
    step: int
    message: str
    rows: tuple[int, ...] = ()
    suggestion: float | None = None

    def __post_init__(self) -> None:
        vars(self)["rows"] = tuple(map(int, self.rows))

    def __str__(self) -> str:
        return f"{self.kind}, from step {self.step}: {self.message}"


@dataclasses.dataclass(frozen=True)
class Verdict:
    """The findings of a run or of `Model.check`. Without any, it prints what was checked.

    Attributes:
        findings: The causes that were found, without their symptoms.
        checked: The kinds of finding that were looked for, and not found.
        unchecked: For each kind that could not be looked for, the reason.
        notes: What else was seen, in sentences.
    """

    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()
    unchecked: Mapping[str, str] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        vars(self).update(checked=tuple(self.checked), notes=tuple(self.notes))

    @property
    def headline(self) -> str:
        """One short line, such as "No fault found in 21 of 27 checks"."""
        if count := len(self.findings):
            return f"{count} fault{'s' * (count > 1)} found"
        total = len(self.checked) + len(self.unchecked)
        found = f"No fault found in {len(self.checked)} of {total} checks"
        return found if self.checked else "Nothing could be checked"

    @property
    def details(self) -> list[str]:
        """Without findings, sentences on what was checked, and on what was not and why."""
        if self.findings:
            return []
        by_reason: dict[str, list[str]] = {}
        for kind, reason in self.unchecked.items():
            by_reason.setdefault(reason, []).append(kind)
        return [
            *([f"Checked: {', '.join(self.checked)}."] if self.checked else []),
            *(f"Not checked, as {why}: {', '.join(kinds)}." for why, kinds in by_reason.items()),
        ]

    def __str__(self) -> str:
        found = list(map(str, self.findings)) or ["No fault found."] * bool(self.checked)
        return "\n".join([*found, *self.notes, *self.details])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def block(text: str, colour: str, heading: str = "") -> str:
            style = f"margin: 4px 0; padding-left: 8px; border-left: 3px solid {colour}"
            heading = heading and f"<b>{html.escape(heading)}</b><br>"
            return f'<div style="{style}">{heading}{html.escape(text)}</div>'

        blocks = [
            block(each.message, "#e5484d", f"{each.kind}, from step {each.step:,}")
            for each in self.findings
        ]
        if not self.findings:
            lines = "".join(block(each, "#8b949e") for each in self.details)
            blocks.append(f"<details><summary>{self.headline}.</summary>{lines}</details>")
        blocks += [block(each, "#8b949e") for each in self.notes]
        classes = "lk-findings-text tex2jax_ignore mathjax_ignore"
        return f'<div class="{classes}" style="max-width: 800px">{"".join(blocks)}</div>'
