"""What can be measured about a pair. Each signal is a number that is higher for a better pair."""
