"""Starting a new interpreter, on one release of the app and one of forebay."""
