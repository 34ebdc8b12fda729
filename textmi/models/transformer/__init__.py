"""A pre-norm Transformer with rotary positions and one tied embedding."""
