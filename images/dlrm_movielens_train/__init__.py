"""A recommender that predicts whether a user will like a film."""
