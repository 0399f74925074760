"""What a log says happened: the rows that count, where histories break, lives, passages and sequences."""
