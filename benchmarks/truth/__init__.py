"""Is the estimate right where the truth is known?"""
