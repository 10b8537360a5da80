"""Pages, charts, spreadsheets and Markdown, in all of which other people's text stays text."""
