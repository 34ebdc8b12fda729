"""What does it give on real text?"""
