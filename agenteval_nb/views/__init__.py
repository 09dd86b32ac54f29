"""Text, HTML, figures and widgets."""
