"""What an audit found: as tables, words, plots and a page."""
