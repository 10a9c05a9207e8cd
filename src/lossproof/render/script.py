"""For the scripts in derivations/: each prints its documents beside itself."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lossproof.document import Section
from lossproof.render.latex import latex
from lossproof.render.markdown import markdown
from lossproof.render.ordering import Roles, printing


def publish(
    script: str,
    title: str,
    sections: Sequence[Section],
    figures: Mapping[str, bytes] | None = None,
    roles: Roles | None = None,
) -> None:
    """For topic.py, write topic.md, topic.tex, and the image for each Figure's file.

    Give a derivation's `roles` if its score and its label are not z and y.
    """
    path = Path(script)
    files = documents(path.stem, title, sections, roles or Roles())
    for name, content in {**files, **(figures or {})}.items():
        path.with_name(name).write_bytes(content)


def documents(stem: str, title: str, sections: Sequence[Section], roles: Roles) -> dict[str, bytes]:
    with printing(roles):
        return {
            f"{stem}.tex": latex(title, sections).encode(),
            f"{stem}.md": markdown(title, sections).encode(),
        }
