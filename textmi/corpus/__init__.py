"""Users' files and datasets in; rows of text out."""
