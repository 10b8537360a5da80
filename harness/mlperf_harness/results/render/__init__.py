"""HTML, SVG, Markdown and CSV in which a user's text stays text."""
