"""LaTeX, Markdown, terminal output and plots."""
