"""How fast is it, and in how much memory?"""
