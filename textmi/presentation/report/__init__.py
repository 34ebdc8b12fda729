"""One HTML file that shows an estimate and where its bits are. It needs no network."""
