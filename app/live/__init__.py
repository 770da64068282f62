"""The processes behind the live view, and what passes between them."""
