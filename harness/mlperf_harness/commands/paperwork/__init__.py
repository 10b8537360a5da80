"""What a venue asks an author for, filled in from signed runs."""
