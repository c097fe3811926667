"""One verdict, written as HTML, Markdown, JUnit or CSV."""
