"""The paper's LSTM with Luong attention: the plain reference, and the tuned path."""
