"""Does the filter remove the right rows, and does that pay?"""
