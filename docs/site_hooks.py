"""Bring the README, CONTRIBUTING.md and the examples into the site, so that links work there and in a checkout."""

from __future__ import annotations

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> None:
    outside = {"index.md": ROOT / "README.md", "CONTRIBUTING.md": ROOT / "CONTRIBUTING.md"}
    outside |= {f"examples/{path.name}": path for path in ROOT.glob("examples/*.py")}
    for name, path in outside.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))


def on_page_markdown(markdown: str, **_: object) -> str:
    """In the site all pages are in one folder."""
    return markdown.replace("](docs/", "](").replace("](../", "](")
