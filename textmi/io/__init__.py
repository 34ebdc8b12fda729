"""Users' files and tables in, as rows of pairs; rows and scores out."""
