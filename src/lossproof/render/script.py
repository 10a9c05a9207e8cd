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
    with printing(roles or Roles()):
        path.with_suffix(".md").write_bytes(markdown(title, sections).encode())
        path.with_suffix(".tex").write_bytes(latex(title, sections).encode())
    for name, image in (figures or {}).items():
        path.with_name(name).write_bytes(image)
