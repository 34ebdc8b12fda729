"""Text into token ids, and tokenised corpora on disk."""
