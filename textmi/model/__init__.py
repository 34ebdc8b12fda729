"""The LSTM in its two roles: the plain reference, the tuned path, and scoring with them."""
